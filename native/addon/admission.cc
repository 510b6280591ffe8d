// The admission queue, budgets and meters, for lib/pool/admission.
#include <utility>

#include "addon/async.h"
#include "addon/binding.h"
#include "runtime/refusals.h"

namespace vrampool::addon {

void describe(Fields& fields, const Outcome& outcome) {
  fields.set("ticket", outcome.ticket).set("budget", outcome.budget);
  if (!outcome.buffers.empty()) fields.set("buffers", outcome.buffers);
  if (const Notice& notice = outcome.notice; notice.type != Notice::Type::None) {
    fields.set("notice", Fields(fields.Env())
                             .set("type", static_cast<int>(notice.type))
                             .set("id", notice.id)
                             .set("amount", notice.amount));
  }
  if (outcome.error) fields.set("error", outcome.error);
  if (outcome.timedOut) {
    const char* cause = causeName(outcome.cause == Cause::None ? Cause::Transfer : outcome.cause);
    fields.set("timedOut",
               Fields(fields.Env()).set("waitersAhead", outcome.waitersAhead).set("cause", cause));
  }
}

namespace {

/// As in lib/pool/admission/binding.ts.
enum Flag : std::uint16_t {
  kResident = 1,
  kStreaming = 2,
  kHidden = 4,
  kAlone = 8,
  kTimed = 16,
  kImpatient = 32,
  kReady = 64,
  kLearned = 128,
  kPreferred = 256,
  kIdleOnly = 512,
  kBegun = 1024,
};

// The fields come as arguments, since reading them from an object takes as long as the grant.
Ticket submit(const PoolRef& open, std::vector<Size> sizes, std::uint8_t kind, std::uint16_t flags,
              EvictableId evictable, StreamId stream, TagId tag, BudgetId within, Ticket parent,
              int priority) {
  using scheduler::Sizing;
  expect(kind <= static_cast<int>(Kind::Room), "a kind of request");
  const auto has = [flags](Flag flag) { return (flags & flag) != 0; };
  scheduler::Request request{static_cast<Kind>(kind), 0, evictable, tag};
  if (has(kIdleOnly)) request.reach = scheduler::Reach::Idle;
  request.sizing = has(kLearned)     ? Sizing::Learned
                   : has(kPreferred) ? Sizing::Preferred
                                     : Sizing::Exact;
  request.priority = priority;
  request.resident = has(kResident);
  request.streaming = has(kStreaming);
  request.begun = has(kBegun);
  request.hidden = has(kHidden);
  request.alone = has(kAlone);
  request.timed = has(kTimed);
  request.impatient = has(kImpatient);
  request.ready = has(kReady);
  request.parent = parent;
  return open->queue().submit(open->owner(), {request, std::move(sizes), stream, within});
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
  exports.add("collect", [](const PoolRef& open) { return open->queue().collect(open->owner()); });
  exports.add("collectAlone", [](const PoolRef& open, Ticket ticket) {
    return open->queue().collectAlone(open->owner(), ticket);
  });
  exports.add("holdEventLoop", [](bool alive, Napi::Env env) {
    Environment::of(env).mailbox->keepLoopAlive(alive);
  });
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
  exports.add("release", [](const PoolRef& open, Ticket work, BudgetId budget, bool teaches) {
    open->queue().release(work, budget, teaches);
  });
  exports.add("close", [](const PoolRef& open, EvictableId id) { open->queue().close(id); });
  exports.add("defineStore",
              [](const PoolRef& open) { return open->queue().defineStore(open->owner()); });
  exports.add("offer",
              [](const PoolRef& open, EvictableId store, Size idle, int cost, bool changed) {
                open->queue().offer({store, static_cast<scheduler::Bytes>(idle), cost, changed});
              });
  exports.add("endEviction", [](const PoolRef& open, EvictableId store, bool freedAny) {
    open->queue().endEviction(store, freedAny);
  });
  exports.add("endTry", [](const PoolRef& open, Ticket ticket, std::optional<Size> lack) {
    return open->queue().endTry(open->owner(), ticket, lack);
  });
  exports.add("startMeter", [](const PoolRef& open) { return open->startMeter(); });
  exports.add("stopMeter",
              [](const PoolRef& open, std::uint32_t meter) { return open->stopMeter(meter); });
});

}  // namespace
}  // namespace vrampool::addon
