// The admission queue, budgets and meters, for lib/pool/admission.
#include <utility>

#include "addon/async.h"
#include "addon/binding.h"

namespace vrampool::addon {

void describe(Fields& fields, const Outcome& outcome) {
  fields.set("ticket", outcome.ticket).set("budget", outcome.budget);
  if (!outcome.buffers.empty()) fields.set("buffers", outcome.buffers);
  if (const ModelEvent& event = outcome.event; event.kind != ModelEvent::Kind::None) {
    fields.set("event", Fields(fields.Env())
                            .set("kind", static_cast<int>(event.kind))
                            .set("model", event.model)
                            .set("milliseconds", event.milliseconds));
  }
  if (outcome.error) fields.set("error", outcome.error);
  if (outcome.timedOut) {
    fields.set("timedOut", Fields(fields.Env()).set("waitersAhead", outcome.waitersAhead));
  }
}

void describe(Fields& fields, const Place& place) {
  fields.set("ticket", place.ticket).set("bytes", place.bytes).set("nested", place.nested());
}

namespace {

// The fields come as arguments, since reading them from an object takes as long as the grant.
Ticket submit(const PoolRef& open, std::vector<Size> sizes, std::uint8_t want, StreamId stream,
              TagId tag, BudgetId within, bool impatient, ProviderId provider,
              std::optional<ModelId> model, bool retrying) {
  Demand demand;
  demand.sizes = std::move(sizes);
  demand.want = static_cast<Want>(want);
  demand.stream = stream;
  demand.tag = tag;
  demand.within = within;
  demand.impatient = impatient;
  demand.provider = provider;
  demand.model = model.value_or(kNoModel);
  demand.retrying = retrying;
  return open->queue().submit(open->owner(), std::move(demand));
}

Napi::Value tryAlloc(const PoolRef& open, Size bytes, StreamId stream, TagId tag, Napi::Env env) {
  const Request request{bytes, stream, tag, open->owner()};
  const auto taken = [env](Allocation buffer) {
    return buffer ? toJs(env, buffer) : env.Undefined();
  };
  if (const Allocation buffer = tryAllocAtOnce(open->pool(), request)) return taken(buffer);
  const auto work = [=, managed = open->managed()] { return managed->pool().tryAlloc(request); };
  return computeAsync(env, work, taken);
}

const Binding kBinding("admission", [](Exports& exports) {
  exports.add("submit", submit);
  exports.add("tryAlloc", tryAlloc);
  exports.add("expire", [](const PoolRef& open, Ticket ticket) {
    open->queue().expire(open->owner(), ticket);
  });
  exports.add("withdraw", [](const PoolRef& open, Ticket ticket, std::uint8_t fate) {
    return open->queue().withdraw(open->owner(), ticket, static_cast<Fate>(fate));
  });
  exports.add("fronts", [](const PoolRef& open, ProviderId provider) {
    return open->queue().fronts(provider);
  });
  exports.add("collect", [](const PoolRef& open) { return open->queue().collect(open->owner()); });
  exports.add("collectAlone", [](const PoolRef& open, Ticket ticket) {
    return open->queue().collectAlone(open->owner(), ticket);
  });
  exports.add("setQueueLimit",
              [](const PoolRef& open, std::size_t waiters) { open->queue().setLimit(waiters); });
  exports.add("holdEventLoop", [](bool alive, Napi::Env env) {
    Environment::of(env).mailbox->keepLoopAlive(alive);
  });
  exports.add("patience", [](const PoolRef& open, Napi::Env env) {
    const auto left = open->queue().patience();
    return left ? toJs(env, std::max(std::chrono::duration<double, std::milli>(*left).count(), 1.0))
                : env.Undefined();
  });
  exports.add("idleModelBytes", [](const PoolRef& open) { return open->queue().idleModelBytes(); });
  exports.add("findBudgetsWith",
              [](const PoolRef& open, Napi::Function find) { open->findBudgetsWith(find); });
  exports.add("openMeasure", [](const PoolRef& open, BudgetId within) {
    return open->pool().tryOpenBudget({0, kNoTag, open->owner(), within, BudgetKind::Measure});
  });
  exports.add("peak", [](const PoolRef& open, BudgetId budget) {
    return open->pool().budgetFigures(budget).peak;
  });
  exports.add("wanted", [](const PoolRef& open, BudgetId budget) {
    return open->pool().budgetFigures(budget).wanted;
  });
  exports.add("releaseBudget", [](const PoolRef& open, BudgetId budget, ModelId leased) {
    open->queue().releaseBudget(budget, leased);
  });
  exports.add("startMeter", [](const PoolRef& open) { return open->startMeter(); });
  exports.add("stopMeter",
              [](const PoolRef& open, std::uint32_t meter) { return open->stopMeter(meter); });
});

}  // namespace
}  // namespace vrampool::addon
