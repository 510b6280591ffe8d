#include "addon/open_pool.h"

#include <utility>

#include "addon/values.h"

namespace vrampool::addon {

OpenPool::OpenPool(std::shared_ptr<ManagedPool> managed, bool shared, HolderId holder)
    : managed_(std::move(managed)), pool_(&managed_->pool()), shared_(shared), holder_(holder) {}

void OpenPool::leave() noexcept {
  if (shared_) {
    pool_->releaseHolder(holder_);
  } else {
    managed_->close();
  }
}

std::shared_ptr<ManagedPool> managedPoolOf(Napi::Value id) {
  const auto& pools = Environment::of(id.Env()).pools;
  const std::uint64_t index = wholeNumberOf(id);
  if (index >= pools.size() || !pools[index]) throw Error(ErrorCode::Closed, "The pool is closed.");
  return pools[index]->managed();
}

BufferRef bufferOf(Napi::Value ref) {
  const Napi::Array parts = arrayOf(ref);
  return {managedPoolOf(parts.Get(0U)),
          {static_cast<std::uint32_t>(wholeNumberOf(parts.Get(1U))),
           static_cast<std::uint32_t>(wholeNumberOf(parts.Get(2U)))}};
}

}  // namespace vrampool::addon
