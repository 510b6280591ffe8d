// Requests that ask for no budget.
#include <algorithm>

#include "scheduler/moves.h"
#include "scheduler/rules.h"

namespace vrampool::scheduler {

Effect considerCommand(Pass& pass, Waiter& waiter, const Rank& rank) {
  const Request& request = waiter.request;
  const EvictableId id = request.evictable;
  const Evictable& model = pass.state().evictables.at(id);
  const bool sleeps = request.kind == Kind::Sleep;
  const bool gone = sleeps && model.asleep() && model.footprint.present == 0;
  if (model.phase == Phase::Unloaded || gone) return pass.start(waiter);
  if (model.phase != Phase::Loaded || !model.leases.empty() || model.footprint.inUse) {
    // Blocked leases may be waiting for later ones, or for a free that only a later one makes.
    if (model.blocked == 0) pass.close(Gate::Model, id);
    if (model.blocked > 0 && pass.supply().all().stalledWork > 0 && waiter.line->apart == 0) {
      pass.state().enqueue(waiter, true);
      return Effect::Changed;
    }
    return Pass::wait(waiter, model.leases.empty() ? Cause::Transfer : Cause::Work);
  }
  const Way way = sleeps ? wayOut(model, request.ticket) : Way::Unload;
  if (way == Way::Stay) return pass.refuse(waiter, Failure::MoveFailed, 0);
  if (way == Way::Evict) evict(pass.state(), id, kUnbounded, 0, pass.actions());
  if (way == Way::Unload) unload(pass.state(), id, rank, pass.actions());
  return Effect::Acted;
}

Effect considerUse(Pass& pass, Waiter& waiter, const Rank& rank) {
  const EvictableId id = waiter.request.evictable;
  const Evictable& store = pass.state().evictables.at(id);
  const auto tries = [&](const Waiter* one) {
    return one->trying && store.leases.count(one->request.ticket) != 0;
  };
  // A nested use passes those that wait for running uses, since these may be waiting for it.
  const bool passes = waiter.nested() && pass.isClosed(Gate::Tensors, id);
  const bool behind = pass.isClosed(Gate::Store, id) && !passes;
  pass.close(Gate::Store, id);
  if (waiter.trying && waiter.lack > 0) {
    pass.keepRoom(waiter.lack);
    return pass.holdLine(waiter, rank, Cause::Transfer);
  }
  if (behind || waiter.trying || std::any_of(pass.heads().begin(), pass.heads().end(), tries)) {
    return Pass::wait(waiter, Cause::Transfer);
  }
  if (!pass.supply().isRefused(waiter)) return pass.start(waiter);
  const Assessment found = assessUse(pass.supply(), waiter);
  if (found.prospect == Prospect::Gathers) {
    return pass.gathering() ? pass.follow(waiter, rank) : pass.gather(waiter, rank, found);
  }
  if (store.leases.empty()) return pass.refuse(waiter, Failure::NoRoom, 0);
  pass.close(Gate::Tensors, id);
  return Pass::wait(waiter, Cause::Work);
}

Effect considerRoom(Pass& pass, Waiter& waiter, const Rank& rank) {
  if (pass.gathering()) return pass.follow(waiter, rank);
  const Supply& supply = pass.supply();
  const Request& request = waiter.request;
  const Holdings& all = supply.all();
  const bool fresh = supply.freshFor(request.ticket);
  const bool lacks = supply.capacity() - all.used < request.bytes;
  const Bytes more = all.idle - supply.idleBytesOf(pass.state().sparedBy(request)) + all.leaving +
                     (request.reach == Reach::All ? all.unloadable + all.busy + all.work : 0);
  if (!fresh || (lacks && more > 0)) {
    return pass.gather(waiter, rank,
                       {Prospect::Gathers, fresh ? Cause::Transfer : Cause::Member, request.bytes});
  }
  if (pass.trimTo(supply.own().held - supply.excess()) == Effect::Acted) return Effect::Acted;
  return pass.state().trimming ? Pass::wait(waiter, Cause::Transfer) : pass.start(waiter);
}

Effect repay(Pass& pass) {
  State& state = pass.state();
  const Supply& supply = pass.supply();
  const Holdings& own = supply.own();
  state.overLimit = supply.excess() > 0;
  if (!state.overLimit || state.evictables.count(state.debtor) == 0) state.debtor = kNoEvictable;
  if (!state.overLimit) return Effect::None;
  if (pass.trimTo(own.held - supply.excess()) == Effect::Acted) return Effect::Acted;
  const auto repays = [](const Waiter* waiter) { return waiter->request.kind == Kind::Room; };
  const bool mayHelp = own.idle > supply.idleBytesOf(state.debtor) &&
                       own.used > state.memory.reserve && !state.trimming && own.leaving == 0 &&
                       supply.all().used > supply.capacity();
  if (!mayHelp || std::any_of(pass.heads().begin(), pass.heads().end(), repays))
    return Effect::None;
  pass.actions().push_back({Action::Type::Repay});
  return Effect::Acted;
}

}  // namespace vrampool::scheduler
