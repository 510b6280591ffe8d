#include "addon/open_pool.h"

#include <utility>

namespace vrampool::addon {

OpenPool::OpenPool(const Environment& environment, std::shared_ptr<ManagedPool> managed)
    : managed_(std::move(managed)),
      pool_(&managed_->pool()),
      owner_(environment.owner),
      events_(std::make_shared<PoolEvents>(environment.mailbox)),
      copies_(std::make_shared<CopyQueue>(std::shared_ptr<Pool>(managed_, pool_),
                                          [mailbox = environment.mailbox](auto&&... job) {
                                            mailbox->offload(std::forward<decltype(job)>(job)...);
                                          })) {
  // Only a client that waits is woken, so this is harmless if the next line throws.
  queue().join(owner_, [events = events_.get()] { events->wakeQueue(); });
  pool_->addListener(events_.get());
}

OpenPool::~OpenPool() {
  queue().leave(owner_);
  pool_->removeListener(events_.get());
}

void OpenPool::findBudgetsWith(Napi::Function find) {
  findBudget_ = Napi::Persistent(find);
  finder_.emplace(*pool_, [this, &registers = Environment::of(find.Env()).registers] {
    const Napi::Env env = findBudget_.Env();
    if (registers.openBudgets == 0 || env.IsExceptionPending()) return kNoBudget;
    const Napi::HandleScope scope(env);
    napi_value result = nullptr;
    BudgetId budget = kNoBudget;
    if (napi_call_function(env, env.Undefined(), findBudget_.Value(), 0, nullptr, &result) ==
        napi_ok) {
      napi_get_value_uint32(env, result, &budget);
    } else {
      napi_get_and_clear_last_exception(env,
                                        &result);  // The stack is full, or the thread is ending.
    }
    return budget;
  });
}

std::uint32_t OpenPool::startMeter() { return *meters_.insert(pool_->startMeter()).first; }

Size OpenPool::stopMeter(std::uint32_t meter) {
  return meters_.erase(meter) != 0 ? pool_->stopMeter(meter) : 0;
}

void OpenPool::leave() noexcept {
  finder_.reset();
  queue().leave(owner_);
  for (const std::uint32_t meter : meters_) pool_->stopMeter(meter);
  meters_.clear();
  managed_->leave(owner_);
}

void throwPoolClosed() { throw Error(ErrorCode::Closed, "The pool is closed."); }

PoolRef convert(Napi::Value id, To<PoolRef> /*type*/) {
  return openPoolAt(Environment::of(id.Env()), wholeNumberOf(id));
}

BufferRef convert(Napi::Value ref, To<BufferRef> /*type*/) {
  const auto parts = fromJs<std::vector<std::uint32_t>>(ref);
  return {openPoolAt(Environment::of(ref.Env()), parts.at(0)), {parts.at(1), parts.at(2)}};
}

void describe(Fields& fields, const Allocation& buffer) {
  const auto int32 = [](std::uint64_t bits) { return static_cast<std::int32_t>(bits); };
  fields.set("index", int32(buffer.handle.index))
      .set("generation", int32(buffer.handle.generation))
      .set("addressLow", int32(buffer.address))
      .set("addressHigh", int32(buffer.address >> 32));
}

}  // namespace vrampool::addon
