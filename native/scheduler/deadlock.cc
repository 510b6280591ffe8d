// Work that waits for requests nested in it.
#include <algorithm>
#include <utility>

#include "scheduler/moves.h"
#include "scheduler/rules.h"

namespace vrampool::scheduler {
namespace {

/// Whether it could go on only if blocked work ended.
bool isStuck(const Pass& pass, const Waiter& waiter) {
  const Request& request = waiter.request;
  if (request.isCommand()) return !pass.state().evictables.at(request.evictable).leases.empty();
  if (request.kind == Kind::Use) return pass.supply().isRefused(waiter);
  if (request.kind == Kind::Room) return false;
  if (pass.waitsForModel(request)) return true;
  const Prospect prospect = assess(pass.supply(), waiter).prospect;
  return prospect == Prospect::Blocked || prospect == Prospect::OwnLimit;
}

/// Only here does a waiter that is not first in its line get a look. True if that changed it.
bool lastResort(Pass& pass, Waiter& waiter) {
  State& state = pass.state();
  Request& request = waiter.request;
  const Bytes size = state.sizeOf(request);
  const bool lendable = request.kind == Kind::Budget || (request.isLease() && !request.resident);
  if (lendable && size > request.spare && size <= request.parentBudget &&
      !pass.supply().isRefused(waiter) && !std::exchange(waiter.triedParent, true)) {
    request.spare = size;
  } else if (!waiter.line || &state.headOf(waiter) == &waiter || isStuck(pass, waiter)) {
    return false;
  }
  state.enqueue(waiter, true);
  return true;
}

// A member that saw other figures may yet find that one of its waiters can go on.
bool allAgree(const Supply& supply, Ticket youngest) {
  const Bytes immovable = supply.immovable();
  const auto agrees = [&](const Peer& peer) {
    const Row& row = peer.row;
    if (peer.silent || row.holdings.blockedWork == 0 || !row.contends()) return true;
    return row.stuck != 0 && row.stuck < youngest && row.immovable == immovable;
  };
  const std::vector<Peer>& peers = supply.state().memory.peers;
  return supply.freshFor(youngest) && std::all_of(peers.begin(), peers.end(), agrees);
}

}  // namespace

bool waitsOnItself(const Pass& pass, const Waiter& waiter, const Assessment& found) {
  return waiter.nested() && found.prospect >= Prospect::Blocked &&
         found.need - pass.state().memory.page >= roomBesideFamily(pass.supply(), waiter);
}

Effect breakDeadlock(Pass& pass) {
  State& state = pass.state();
  const Holdings& all = pass.supply().all();
  if (state.nested.empty() || pass.gathering() || all.running + all.transfers > 0)
    return Effect::None;
  const auto any = [&](const auto& test) {
    return std::any_of(state.nested.begin(), state.nested.end(),
                       [&](Ticket ticket) { return test(state.waiters.at(ticket)); });
  };
  if (any([&](Waiter& one) { return lastResort(pass, one); })) return Effect::Changed;
  if (any([&](Waiter& one) { return !isStuck(pass, one); })) return Effect::None;
  if (any([&](Waiter& one) { return pass.dropEstimate(one); })) return Effect::Changed;
  Waiter& youngest = state.waiters.at(*state.nested.rbegin());
  const Request& request = youngest.request;
  pass.declareStuck(request.ticket);
  if (!allAgree(pass.supply(), request.ticket)) return Effect::None;
  youngest.cause = Cause::Work;
  const bool forModel = request.isCommand() || pass.waitsForModel(request);
  const Bytes need =
      forModel || request.kind == Kind::Use ? 0 : assess(pass.supply(), youngest).need;
  fail(state, youngest, forModel ? Failure::Circular : Failure::Deadlock, pass.actions(), need);
  return Effect::Changed;
}

}  // namespace vrampool::scheduler
