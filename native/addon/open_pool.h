// A pool as one Node environment has it open, and how the addon's functions find it.
#pragma once

#include <napi.h>

#include <memory>

#include "addon/environment.h"

namespace vrampool::addon {

class OpenPool {
 public:
  OpenPool(std::shared_ptr<ManagedPool> managed, bool shared, HolderId holder);

  [[nodiscard]] Pool& pool() const { return *pool_; }
  [[nodiscard]] const std::shared_ptr<ManagedPool>& managed() const { return managed_; }
  /// Closes a private pool, or gives back to a shared one what this environment holds.
  void leave() noexcept;

 private:
  std::shared_ptr<ManagedPool> managed_;
  Pool* pool_;
  bool shared_;
  HolderId holder_;
};

/// The pool behind `pool.id` in TypeScript. Throws Error(Closed) once it is closed.
std::shared_ptr<ManagedPool> managedPoolOf(Napi::Value id);

struct BufferRef {
  std::shared_ptr<ManagedPool> managed;
  Handle handle;
};

/// The buffer behind `buffer.ref` in TypeScript, once its asynchronous copies are done.
BufferRef bufferOf(Napi::Value ref);

}  // namespace vrampool::addon
