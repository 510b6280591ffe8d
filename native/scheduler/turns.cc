// The order of the heads, and who may pass.
#include <algorithm>

#include "scheduler/rules.h"

namespace vrampool::scheduler {
namespace {

/// Those that go before all ordinary requests, in their order.
enum Ahead : std::uint8_t {
  kNeverWaits,  ///< It waits for no work, so it holds nobody up for long.
  kNestedUse,
  kUse,  ///< Its caller may hold buffers that the others wait for.
  kHidden,
  kRoom,
  kArrived,  ///< The room that a lease has gathered for its model is its own until its try.
  kArriving,
};

/// Whether the head waits anyway, for a lease of another model that is older than itself.
bool headWaitsAnyway(const State& state, const Gathering& gathering, EvictableId passer) {
  return std::any_of(gathering.plan.victims.begin(), gathering.plan.victims.end(),
                     [&](const Candidate& victim) {
                       const std::set<Ticket>& leases = state.evictables.at(victim.id).leases;
                       return victim.id != passer && !leases.empty() &&
                              *leases.begin() < gathering.head.rank.ticket;
                     });
}

}  // namespace

Rank rankOf(const Pass& pass, const Waiter& waiter) {
  const State& state = pass.state();
  const Request& request = waiter.request;
  const auto ahead = [&](Ahead order) { return Rank{kFirstRank.due, order, request.ticket}; };
  if (request.blocksThread() || state.isCovered(request)) return ahead(kNeverWaits);
  if (request.kind == Kind::Use) return ahead(waiter.nested() ? kNestedUse : kUse);
  if (state.mayBeAwaited(request)) return ahead(kHidden);
  if (request.kind == Kind::Room) return ahead(kRoom);
  if (!request.isLease()) return waiter.rank;
  const Evictable& model = state.evictables.at(request.evictable);
  const Turn& turn = model.turn;
  const bool arrived = model.awake() && waiter.refusedIn == 0;
  if (turn.rank.ticket == request.ticket) return ahead(arrived ? kArrived : kArriving);
  const bool inTurn = (turn.open || request.ticket <= turn.upTo) && pass.supply().hasTurn(model);
  return inTurn ? std::min(waiter.rank, turn.rank.sharedWith(request.ticket)) : waiter.rank;
}

bool mayPass(const Pass& pass, const Waiter& waiter, const Rank& rank, Bytes need) {
  const State& state = pass.state();
  const Request& request = waiter.request;
  const EvictableId id = request.isLease() ? request.evictable : kNoEvictable;
  const Evictable* model = id != kNoEvictable ? &state.evictables.at(id) : nullptr;
  const bool firstLoad = model != nullptr && model->phase == Phase::Unloaded &&
                         model->loadedBytes + model->loadNeeds == 0;
  if (firstLoad || state.isProbe(request) || state.isMoving(request)) return false;
  const bool awake = model != nullptr && model->awake();
  const bool takesNothing = need == 0 && state.ownBytesOf(request) == 0;
  const bool reserved = pass.fitsReserve(need);
  if (pass.isBehindSoftBarrier(waiter, rank) && !awake && !takesNothing && !reserved) return false;
  const std::optional<Gathering>& gathering = pass.gathering();
  // A head that ranks ahead of all would send a model away again before its lease had run.
  if (gathering && model != nullptr && !awake && gathering->head.rank.due == kFirstRank.due)
    return false;
  if (!gathering || (awake && headWaitsAnyway(state, *gathering, id))) return true;

  const Plan& plan = gathering->plan;
  const auto isIt = [id](const Candidate& victim) { return victim.id == id; };
  if (std::any_of(plan.victims.begin(), plan.victims.end(), isIt)) return false;
  if (reserved) return true;
  if (takesNothing && !plan.victims.empty()) return true;
  const Bytes cost = (takesNothing ? 0 : std::max(need, state.memory.page)) +
                     (id != gathering->model ? pass.supply().idleBytesOf(id) : 0);
  return cost <= atLeastZero(plan.surplus);
}

}  // namespace vrampool::scheduler
