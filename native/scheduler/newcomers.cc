// A request counts as waiting only once it is known that more than transfers hold it up.
#include <algorithm>
#include <utility>

#include "scheduler/moves.h"
#include "scheduler/rules.h"

namespace vrampool::scheduler {
namespace {

/// Whether only transfers lie between the waiter and its grant.
bool isOnItsWay(const Pass& pass, const Waiter& waiter) {
  const Request& request = waiter.request;
  if (request.isLease()) {
    const Evictable& model = pass.state().evictables.at(request.evictable);
    if (model.phase == Phase::Loading) return model.waiting == 1;
  }
  const std::optional<Gathering>& gathering = pass.gathering();
  return gathering && gathering->waiter == request.ticket && waiter.cause != Cause::Work &&
         !gathering->plan.awaitsWork;
}

Effect letWait(Pass& pass, Waiter& waiter) {
  State& state = pass.state();
  const Request& request = waiter.request;
  const bool isNew = request.kind != Kind::Use && !waiter.waited;
  if (isNew && !pass.waitsForModel(request)) {
    const Assessment found = assess(pass.supply(), waiter);
    if (found.prospect == Prospect::Impossible)
      return pass.refuse(waiter, Failure::NoRoom, found.need);
  }
  const bool spared = waiter.continues || request.begun || request.hidden;
  const bool full =
      isNew && state.counted >= state.queueLimit && !isOnItsWay(pass, waiter) && !spared;
  if (full || request.impatient) {
    waiter.cause = state.headOf(waiter).cause;
    // The model forgets what its load lacked once its last waiter has gone.
    const Bytes need = request.isLease() ? state.evictables.at(request.evictable).loadNeeds : 0;
    fail(state, waiter, full ? Failure::QueueFull : Failure::TimedOut, pass.actions(), need);
    return Effect::Changed;
  }
  waiter.waited = true;
  if (request.kind != Kind::Use && !std::exchange(waiter.counted, true)) state.counted++;
  state.undecided.erase(request.ticket);
  return Effect::None;
}

}  // namespace

Effect decideNewcomers(Pass& pass) {
  State& state = pass.state();
  // Those behind a grant that takes time may fit as soon as it has ended.
  bool deferred = false;
  bool usesWait = false;
  for (const Waiter* head : pass.heads()) {
    const bool isUse = head->request.kind == Kind::Use;
    deferred = deferred || (head->trying && !isUse);
    usesWait = usesWait || (isUse && pass.isClosed(Gate::Tensors, head->request.evictable));
  }
  for (auto next = state.undecided.begin(); next != state.undecided.end();) {
    Waiter& waiter = state.waiters.at(*next++);
    const Request& request = waiter.request;
    const bool isUse = request.kind == Kind::Use;
    const bool forModel = request.isLease() && !state.evictables.at(request.evictable).awake();
    deferred = deferred || (!isUse && !forModel && isOnItsWay(pass, waiter));
    if (isUse ? !waiter.trying && pass.isClosed(Gate::Tensors, request.evictable) : !deferred) {
      if (const Effect effect = letWait(pass, waiter); effect != Effect::None) return effect;
    } else if (!usesWait && (deferred || state.undecided.size() > state.lines.size())) {
      break;
    }
  }
  return Effect::None;
}

}  // namespace vrampool::scheduler
