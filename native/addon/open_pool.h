// A pool as one Node environment has it open, and how the addon's functions find it.
#pragma once

#include <napi.h>

#include <cstdint>
#include <memory>
#include <set>

#include "addon/environment.h"
#include "addon/pool_events.h"
#include "addon/values.h"
#include "capi/caller.h"
#include "transfer/copy_queue.h"

namespace vrampool::addon {

class OpenPool {
 public:
  OpenPool(const Environment& environment, std::shared_ptr<ManagedPool> managed);
  OpenPool(const OpenPool&) = delete;
  OpenPool& operator=(const OpenPool&) = delete;
  ~OpenPool();

  [[nodiscard]] Pool& pool() const { return *pool_; }
  [[nodiscard]] const std::shared_ptr<ManagedPool>& managed() const { return managed_; }
  [[nodiscard]] OwnerId owner() const { return owner_; }
  [[nodiscard]] AdmissionQueue& queue() const { return managed_->queue(); }
  [[nodiscard]] PoolEvents& events() const { return *events_; }
  [[nodiscard]] CopyQueue& copies() const { return *copies_; }

  /// Lets runtimes on this thread ask JavaScript which budget the running code works for.
  void findBudgetsWith(Napi::Function find);

  std::uint32_t startMeter();
  Size stopMeter(std::uint32_t meter);

  /// Closes the pool if it is this environment's alone, and else gives back what that holds.
  void leave() noexcept;

 private:
  std::shared_ptr<ManagedPool> managed_;
  Pool* pool_;
  OwnerId owner_;
  std::shared_ptr<PoolEvents> events_;
  std::shared_ptr<CopyQueue> copies_;
  std::set<std::uint32_t> meters_;
  Napi::FunctionReference findBudget_;
  std::optional<BudgetFinder> finder_;
};

using PoolRef = std::shared_ptr<OpenPool>;

[[noreturn]] void throwPoolClosed();

/// Throws Error(Closed) for an id that is not open.
inline const PoolRef& openPoolAt(const Environment& environment, std::uint64_t id) {
  if (id >= environment.pools.size() || !environment.pools[id]) throwPoolClosed();
  return environment.pools[id];
}

/// From `pool.id` in TypeScript. Throws Error(Closed) once the pool is closed.
PoolRef convert(Napi::Value id, To<PoolRef> /*type*/);

/// As in lib/native/buffers.ts.
struct BufferRef {
  PoolRef open;
  Handle handle;
};
BufferRef convert(Napi::Value ref, To<BufferRef> /*type*/);

/// A `NativeBuffer` (lib/native/buffers.ts).
void describe(Fields& fields, const Allocation& buffer);

}  // namespace vrampool::addon
