// The admission queue, budgets and meters, for lib/admission.
#include <utility>

#include "addon/binding.h"
#include "addon/errors.h"
#include "addon/open_pool.h"

namespace vrampool::addon {
namespace {

Demand demandOf(Napi::Value value) {
  const Napi::Object fields = value.ToObject();
  Demand demand;
  const Napi::Array sizes = arrayOf(fields.Get("sizes"));
  for (std::uint32_t i = 0; i < sizes.Length(); ++i) {
    demand.sizes.push_back(wholeNumberOf(sizes.Get(i)));
  }
  demand.asBudget = fields.Get("asBudget").ToBoolean();
  demand.stream = idOf<StreamId>(fields.Get("stream"));
  demand.tag = idOf<TagId>(fields.Get("tag"));
  demand.within = idOf<BudgetId>(fields.Get("within"));
  return demand;
}

Napi::Value outcomeValue(Napi::Env env, const Outcome& outcome) {
  const Napi::Array buffers = Napi::Array::New(env);
  for (const Allocation& buffer : outcome.buffers) {
    append(buffers, bufferValue(env, buffer.handle, buffer.address));
  }
  return Fields(env)
      .number("ticket", outcome.ticket)
      .set("buffers", buffers)
      .number("budget", outcome.budget)
      .set("error", outcome.error ? errorValue(env, outcome.error) : env.Null())
      .set("timedOut", outcome.timedOut)
      .number("waitersAhead", outcome.waitersAhead)
      .object();
}

Napi::Value submit(const Napi::CallbackInfo& info) {
  Demand demand = demandOf(info[1]);
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  return numberValue(info.Env(), open->queue().submit(open->holder(), std::move(demand)));
}

void expire(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  open->queue().expire(open->holder(), wholeNumberOf(info[1]));
}

Napi::Value abortWaiter(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  return Napi::Boolean::New(info.Env(),
                            open->queue().abort(open->holder(), wholeNumberOf(info[1])));
}

Napi::Value collect(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  const Napi::Array outcomes = Napi::Array::New(info.Env());
  for (const Outcome& outcome : open->queue().collect(open->holder())) {
    append(outcomes, outcomeValue(info.Env(), outcome));
  }
  return outcomes;
}

void setQueueLimit(const Napi::CallbackInfo& info) {
  openPoolOf(info[0])->queue().setLimit(wholeNumberOf(info[1]));
}

void holdEventLoop(const Napi::CallbackInfo& info) {
  Environment::of(info.Env()).mailbox->setHeld(info[0].ToBoolean());
}

void releaseBudget(const Napi::CallbackInfo& info) {
  openPoolOf(info[0])->queue().releaseBudget(idOf<BudgetId>(info[1]));
}

Napi::Value startMeter(const Napi::CallbackInfo& info) {
  return numberValue(info.Env(), openPoolOf(info[0])->startMeter());
}

Napi::Value stopMeter(const Napi::CallbackInfo& info) {
  return numberValue(info.Env(), openPoolOf(info[0])->stopMeter(idOf<std::uint32_t>(info[1])));
}

const Binding kBinding("admission", [](Napi::Env /*env*/, Napi::Object exports) {
  exportFunction(exports, "submit", submit);
  exportFunction(exports, "expire", expire);
  exportFunction(exports, "abort", abortWaiter);
  exportFunction(exports, "collect", collect);
  exportFunction(exports, "setQueueLimit", setQueueLimit);
  exportFunction(exports, "holdEventLoop", holdEventLoop);
  exportFunction(exports, "releaseBudget", releaseBudget);
  exportFunction(exports, "startMeter", startMeter);
  exportFunction(exports, "stopMeter", stopMeter);
});

}  // namespace
}  // namespace vrampool::addon
