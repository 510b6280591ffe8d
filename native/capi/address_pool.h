// A pool as other runtimes see it: they know a buffer only by its address.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "capi/address_map.h"
#include "runtime/managed_pool.h"

namespace vrampool {

/// Thread-safe. Its buffers draw on the budget of their caller's work, and belong to no owner,
/// since a runtime may keep them past the end of the thread that asked.
class AddressPool {
 public:
  /// One for each pool. It keeps the pool open and is never destroyed, because runtimes still free
  /// into it while the process exits.
  static AddressPool& of(const std::shared_ptr<ManagedPool>& managed);
  /// That of a device's shared pool, opened from the environment if need be.
  static AddressPool& shared(std::optional<int> device);

  enum class Caller : std::uint8_t {
    C,            ///< Outside any known work, it draws on a budget of its thread.
    Runtime,      ///< It never does, and its tag is only for work that has none.
    Unrefusable,  ///< A runtime that would abort, so it may overdraw the limit.
  };

  explicit AddressPool(std::shared_ptr<ManagedPool> managed) : managed_(std::move(managed)) {}

  Pool& pool() { return managed_->pool(); }
  /// The only source of tags that alloc() accepts, beside kNoTag.
  TagId tag(const std::string& name);

  /// Null for 0 bytes. Without a stream, the memory is fenced against all of them.
  void* alloc(Size bytes, std::uint32_t tag, std::optional<StreamHandle> stream,
              Caller caller = Caller::C);
  /// Ignores null. False if `debug` found a write past the end; the buffer is freed all the same.
  /// `finished` says that no queued work uses it.
  bool free(void* address, bool finished = false);
  /// For callers that have no way to report a failure.
  void freeOrWarn(void* address, const char* caller, bool finished = false) noexcept;
  /// Whether a live buffer starts at the address.
  bool owns(void* address);
  /// False if no live buffer starts at the address.
  bool usedOn(void* address, StreamHandle stream);

 private:
  std::shared_ptr<ManagedPool> managed_;
  std::atomic<TagId> lastTag_{kNoTag};
  std::mutex mutex_;
  AddressMap handles_;
};

inline StreamHandle toStreamHandle(void* stream) { return reinterpret_cast<StreamHandle>(stream); }

/// Error(Freed), for an address at which no live buffer starts.
Error unknownAddress(void* address);

}  // namespace vrampool
