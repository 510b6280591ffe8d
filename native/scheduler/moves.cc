#include "scheduler/moves.h"

namespace vrampool::scheduler {

using Type = Action::Type;

void grant(State& state, Waiter& waiter, Actions& actions) {
  const Request& request = waiter.request;
  Action& action = actions.emplace_back(Action{Type::Grant, request.ticket, state.sizeOf(request)});
  action.waited = waiter.waited;
  action.tally = request.kind == Kind::Buffers && !waiter.nested() && waiter.passed == 0 &&
                 state.stores + state.talliesInGroup > 0;
  waiter.trying = true;
  waiter.triedIn = request.kind == Kind::Use ? state.useEpoch : state.epoch;
  state.tries++;
  if (!request.becomesWork()) return;

  const Bytes own = request.kind == Kind::Use ? 0 : state.ownBytesOf(request);
  if (state.isProbe(request) && state.probe == 0) {
    state.probe = request.ticket;
    actions.push_back(setTimer(TimerKind::Probe, 0, kProbeMs));
  }
  state.startWork(request.ticket, {waiter.rank, request.owner, request.evictable, own,
                                   request.parent, request.hidden, request.alone, request.resident,
                                   request.streaming, own < state.sizeOf(request)});
}

void fail(State& state, const Waiter& waiter, Failure failure, Actions& actions, Bytes need) {
  actions.push_back(
      {Type::Fail, waiter.request.ticket, need, waiter.request.evictable, failure, waiter.cause});
  if (waiter.trying) state.endWork(waiter.request.ticket);
  state.removeWaiter(waiter);
}

void bringIn(State& state, Waiter& waiter, Bytes atMost, Actions& actions) {
  const Request& request = waiter.request;
  const EvictableId id = request.evictable;
  Evictable& model = state.evictables.at(id);
  model.turn = {waiter.rank, request.priority, request.streaming};
  state.enqueue(waiter, true);
  if (model.phase == Phase::Loaded) {
    model.phase = Phase::Restoring;
    model.restoredIn = state.epoch;
    model.target = model.footprint.present + atMost;
    return actions.push_back({Type::Restore, request.ticket, atMost, id});
  }
  model.phase = Phase::Loading;
  const Bytes bytes = std::max(model.loadedBytes, model.loadNeeds);
  Work load{waiter.rank, model.definition.owner, id, bytes};
  load.alone = model.loadNeeds > 0;
  state.startWork(workOf(id), load);
  actions.push_back({Type::Load, workOf(id), bytes, id});
}

void evict(State& state, EvictableId id, Bytes bytes, Ticket forOwn, Actions& actions) {
  Evictable& evictable = state.evictables.at(id);
  evictable.phase = Phase::Evicting;
  evictable.target = std::max<Bytes>(evictable.footprint.present - bytes, 0);
  evictable.footprint.asleep = !evictable.definition.store;
  evictable.turn = {};
  actions.emplace_back(Action{Type::Evict, forOwn, bytes, id}).release = forOwn == 0;
}

void unload(State& state, EvictableId id, const Rank& rank, Actions& actions) {
  Evictable& model = state.evictables.at(id);
  model.phase = Phase::Unloading;
  model.turn = {};
  state.startWork(workOf(id), {rank, model.definition.owner, id});
  actions.push_back({Type::Unload, workOf(id), 0, id});
}

void clear(State& state, EvictableId id, Actions& actions) {
  state.endWork(workOf(id));
  state.evictables.at(id).phase = Phase::Clearing;
  actions.push_back({Type::Clear, 0, 0, id});
}

}  // namespace vrampool::scheduler
