#include "scheduler/decide.h"

#include <algorithm>

#include "scheduler/rules.h"

namespace vrampool::scheduler {
namespace {

/// For the first waiter that is not held back.
Effect lead(Pass& pass, Waiter& waiter, const Rank& rank, const Assessment& found) {
  const Request& request = waiter.request;
  if (found.prospect == Prospect::Unpromised) return awaitFrees(pass, waiter, rank, found);
  if (found.prospect == Prospect::Blocked) {
    // Nothing shows whether the work in its way waits for it, so no deadlock could be broken.
    if (pass.state().mayBeAwaited(request) && pass.dropEstimate(waiter)) return Effect::Changed;
    waiter.drains = true;
  }
  if (waiter.drains) pass.raiseHardBarrier(rank);
  if (found.prospect == Prospect::Blocked) return pass.holdLine(waiter, rank, Cause::Work);
  if (found.prospect == Prospect::OwnLimit) {
    if (pass.state().memory.tags.count(request.tag) != 0) pass.close(Gate::Tag, request.tag);
    return Pass::wait(waiter, Cause::Work);
  }
  const bool starts = found.prospect == Prospect::Fits && !pass.state().isMoving(request);
  return starts ? pass.start(waiter) : pass.gather(waiter, rank, found);
}

Effect consider(Pass& pass, Waiter& waiter, const Rank& rank) {
  const Request& request = waiter.request;
  if (request.kind == Kind::Use) return considerUse(pass, waiter, rank);
  if (waiter.trying) return pass.holdLine(waiter, rank, Cause::Transfer);
  if (request.isCommand()) return considerCommand(pass, waiter, rank);
  if (request.kind == Kind::Room) return considerRoom(pass, waiter, rank);
  if (pass.waitsForModel(request)) return Pass::wait(waiter, Cause::Work);

  const Assessment found = assess(pass.supply(), waiter);
  if (found.prospect == Prospect::Impossible)
    return pass.refuse(waiter, Failure::NoRoom, found.need);
  if (waitsOnItself(pass, waiter, found)) return pass.refuse(waiter, Failure::Deadlock, found.need);
  if (pass.isClosed(Gate::Tag, request.tag) && !pass.isAwaited(waiter))
    return Pass::wait(waiter, Cause::Work);
  if (pass.isBehindHardBarrier(waiter, rank) || pass.takesKeptRoom(found.need))
    return pass.follow(waiter, rank);
  if (!pass.gathering() && !pass.isBehindSoftBarrier(waiter, rank))
    return lead(pass, waiter, rank, found);
  const bool passes = found.prospect == Prospect::Fits && mayPass(pass, waiter, rank, found.need);
  return passes ? pass.start(waiter) : pass.follow(waiter, rank);
}

Effect serveHeads(Pass& pass) {
  std::vector<std::pair<Rank, Waiter*>> order;
  order.reserve(pass.heads().size());
  for (Waiter* waiter : pass.heads()) order.emplace_back(rankOf(pass, *waiter), waiter);
  std::sort(order.begin(), order.end());
  for (const auto& [rank, waiter] : order) {
    Effect effect = pass.serveRemoteHead(rank);
    if (effect == Effect::None) effect = consider(pass, *waiter, rank);
    if (effect != Effect::None) return effect;
  }
  return pass.serveRemoteHead(kLastRank);
}

Effect applyRules(Pass pass) {
  for (const auto rule : {reviewStalled, serveHeads, repay, breakDeadlock, decideNewcomers}) {
    if (const Effect effect = rule(pass); effect != Effect::None) return effect;
  }
  pass.finish();
  return Effect::None;
}

}  // namespace

void decide(State& state, Actions& actions) {
  Effect effect = Effect::Changed;
  while (effect == Effect::Changed) effect = applyRules(Pass(state, actions));
  if (effect == Effect::Acted) actions.push_back({Action::Type::Look});
}

}  // namespace vrampool::scheduler
