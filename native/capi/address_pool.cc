#include "capi/address_pool.h"

#include <map>
#include <sstream>

#include "capi/caller.h"
#include "capi/status.h"
#include "runtime/shared_pools.h"
#include "runtime/warnings.h"

namespace vrampool {
namespace {

Address toAddress(void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace

Error unknownAddress(void* address) {
  std::ostringstream message;
  message << "No live buffer starts at " << address
          << ": it was freed already, or did not come from this pool's alloc().";
  return {ErrorCode::Freed, message.str()};
}

AddressPool& AddressPool::of(const std::shared_ptr<ManagedPool>& managed) {
  struct Registry {
    std::mutex mutex;
    std::map<const ManagedPool*, AddressPool> pools;
  };
  static auto* const registry = new Registry;

  const std::lock_guard lock(registry->mutex);
  AddressPool& found = registry->pools.try_emplace(managed.get(), managed).first->second;
  managed->keepOpen();
  return found;
}

AddressPool& AddressPool::shared(std::optional<int> device) {
  SettingsInput input;
  if (device) input.options.emplace_back("device", std::to_string(*device));
  input.environment = processEnvironment();
  return of(sharedPool(input));
}

TagId AddressPool::tag(const std::string& name) {
  const TagId tag = pool().tag(name);
  const std::lock_guard lock(mutex_);
  if (tag > lastTag_) lastTag_ = tag;
  return tag;
}

void* AddressPool::alloc(Size bytes, std::uint32_t tag, std::optional<StreamHandle> stream,
                         Caller caller) {
  if (tag > lastTag_.load(std::memory_order_acquire)) {
    throw Error(ErrorCode::InvalidArgument,
                "Tag " + std::to_string(tag) + " did not come from this pool's get_tag().");
  }
  if (bytes == 0) return nullptr;

  const bool runtime = caller != Caller::C;
  const BudgetId known = callersBudget(pool());
  const BudgetId budget = known != kNoBudget || runtime ? known : kThreadsBudget;
  Request request{bytes, kDefaultStream, static_cast<TagId>(tag), kNoOwner, budget, runtime};
  request.mayOverdraw = caller == Caller::Unrefusable;
  if (const RuntimeCall* call = RuntimeCall::current(pool())) request.call = call->id;
  const Allocation allocation = stream == StreamHandle{0}
                                    ? pool().alloc(request)
                                    : pool().allocOnForeignStream(request, stream);
  try {
    const std::lock_guard lock(mutex_);
    handles_.insert(allocation.address, allocation.handle);
  } catch (...) {
    pool().free(allocation.handle);
    throw;
  }
  return reinterpret_cast<void*>(allocation.address);
}

bool AddressPool::owns(void* address) {
  const std::lock_guard lock(mutex_);
  return address != nullptr && handles_.find(toAddress(address)).has_value();
}

bool AddressPool::free(void* address, bool finished) {
  if (address == nullptr) return true;
  // The entry goes first: once the pool has the buffer back, another thread may get its address.
  std::unique_lock lock(mutex_);
  const std::optional<Handle> handle = handles_.take(toAddress(address));
  lock.unlock();
  if (!handle) throw unknownAddress(address);
  const RuntimeCall* call = RuntimeCall::current(pool());
  const bool quiet = finished || (call != nullptr && call->quiet);
  return quiet ? pool().freeFinished(*handle) : pool().free(*handle);
}

void AddressPool::freeOrWarn(void* address, const char* caller, bool finished) noexcept {
  // The pool itself warns of an overrun.
  if (guarded([&] { free(address, finished); }) == VRAMPOOL_OK) return;
  guarded([&] { warnOnce(std::string("A free by ") + caller + " failed. " + lastError()); });
}

bool AddressPool::usedOn(void* address, StreamHandle stream) {
  std::unique_lock lock(mutex_);
  const std::optional<Handle> handle = handles_.find(toAddress(address));
  lock.unlock();
  if (handle) pool().usedOnForeignStream(*handle, stream);
  return handle.has_value();
}

}  // namespace vrampool
