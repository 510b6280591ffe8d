#include "scheduler/supply.h"

#include <algorithm>
#include <utility>

#include "scheduler/victims.h"

namespace vrampool::scheduler {
namespace {

/// A row lists this many candidates one by one, and sums the rest by how they could give way.
constexpr std::size_t kListedSingly = 3;

std::vector<Candidate> without(std::vector<Candidate> candidates, EvictableId id) {
  const auto isIt = [id](const Candidate& one) { return one.id == id; };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), isIt), candidates.end());
  return candidates;
}

void list(std::vector<Candidate> candidates, std::uint64_t tick, Row& row) {
  const auto sortOf = [](const Candidate& one) {
    return std::pair(std::max(one.standing, Standing::Wanted), one.needsOwner);
  };
  sortCandidates(candidates, tick);
  auto* end = row.candidates.begin();
  for (const Candidate& candidate : candidates) {
    auto* const sums = std::min(end, row.candidates.begin() + kListedSingly);
    const auto same = [&](const Candidate& sum) { return sortOf(sum) == sortOf(candidate); };
    if (auto* const sum = std::find_if(sums, end, same); sum != end) {
      sum->bytes += candidate.bytes;
    } else {
      *end++ = candidate;
    }
  }
}

}  // namespace

Holdings& Holdings::operator+=(const Holdings& other) {
  for (const auto part : {&Holdings::held, &Holdings::used, &Holdings::leaving, &Holdings::idle,
                          &Holdings::unloadable, &Holdings::busy, &Holdings::work,
                          &Holdings::blocked, &Holdings::buffers, &Holdings::pinned,
                          &Holdings::acquired, &Holdings::running, &Holdings::transfers,
                          &Holdings::blockedWork, &Holdings::unloading, &Holdings::stalledWork}) {
    this->*part += other.*part;
  }
  return *this;
}

Holdings holdingsOf(const Peer& peer) {
  Holdings holdings = peer.row.holdings;
  if (!peer.counts()) {
    holdings = {};
    holdings.used = holdings.buffers = peer.held;
  }
  holdings.used += atLeastZero(peer.held - std::max(holdings.held, holdings.used));
  holdings.held = peer.held;
  return holdings;
}

Holdings beyondReserve(Holdings holdings, Bytes reserve) {
  if (reserve == 0) return holdings;
  holdings.used = std::max(holdings.used, std::min(reserve, holdings.held));
  Bytes left = atLeastZero(holdings.used - reserve);
  // What a miss can have comes first.
  holdings.leaving -= holdings.unloading;
  for (Bytes* part : {&holdings.leaving, &holdings.idle, &holdings.unloading, &holdings.unloadable,
                      &holdings.busy, &holdings.work, &holdings.blocked, &holdings.acquired}) {
    *part = std::min(*part, left);
    left -= *part;
  }
  holdings.leaving += holdings.unloading;
  holdings.buffers = std::max(holdings.buffers, reserve - holdings.pinned);
  return holdings;
}

Bytes claimOf(const Peer& peer) {
  return peer.row.contends() ? std::max(peer.held, holdingsOf(peer).used) : peer.held;
}

Way wayOut(const Evictable& model, Ticket ticket) {
  const bool failed = model.failedFor(ticket);
  if (model.footprint.movable && !failed) return Way::Evict;
  const bool losesNothing = model.definition.canUnload && !model.footprint.hasState;
  return losesNothing && (!failed || model.failedForRoom) ? Way::Unload : Way::Stay;
}

Supply::Supply(const State& state, std::int32_t priority, Ticket newest)
    : state_(state), memory_(state.memory), priority_(priority), limit_(memory_.limit) {
  own_.held = memory_.held;
  own_.used = memory_.used;
  own_.buffers = memory_.buffers;
  own_.acquired = memory_.acquired;
  own_.blockedWork = static_cast<std::int64_t>(state.blockedWork);
  own_.running = static_cast<std::int64_t>(state.works.size()) - own_.blockedWork;
  own_.transfers = static_cast<std::int64_t>(state.tries) + (state.trimming || memory_.settling);
  own_.work = own_.running > 0 ? atLeastZero(memory_.work - state.blockedBytes) : 0;
  own_.blocked = own_.blockedWork > 0 ? memory_.work - own_.work : 0;
  for (const auto& [id, evictable] : state.evictables) {
    if (!evictable.definition.store) {
      countModel(id, evictable, newest);
    } else if (evictable.phase == Phase::Evicting) {
      own_.transfers++;
      storeEvicts_ = true;
    } else if (evictable.footprint.present > 0 && !evictable.failedFor(newest)) {
      const Bytes idle = evictable.footprint.present;
      stores_.push_back({idle, 0, 0, evictable.definition.priority, Standing::Idle, 1, 0, id});
    }
  }
  own_.stalledWork = state.hasStalledWork() ? 1 : 0;

  for (const Peer& peer : memory_.peers) countPeer(peer);
  (all_ = own_) += others_;
  // Blocked work may be waiting for stalled work, so it gives back as little as a buffer does.
  if (all_.stalledWork > 0) {
    for (Holdings* sum : {&all_, &others_}) sum->buffers += std::exchange(sum->blocked, 0);
  }
  limit_ = limit_ / memory_.page * memory_.page;
  capacity_ = std::min(limit_, memory_.obtainable + others_.held);
  free_ = std::max(capacity_ - claimedByOthers_, std::min(memory_.reserve, own_.held)) - own_.used;
}

void Supply::countModel(EvictableId id, const Evictable& model, Ticket newest) {
  const Footprint& footprint = model.footprint;
  const bool blocked = model.blocked > 0;
  const bool moves = model.phase == Phase::Evicting || model.phase == Phase::Restoring ||
                     model.phase == Phase::Clearing;
  own_.transfers += moves || footprint.inUse ? 1 : 0;
  Bytes bytes = footprint.present;
  if (model.phase == Phase::Restoring) {
    own_.used += model.arriving();
    bytes += model.arriving();
  } else if (model.phase == Phase::Evicting) {
    own_.leaving += model.leaving();
    bytes -= model.leaving();
  } else if (model.phase == Phase::Clearing) {
    own_.leaving += std::exchange(bytes, 0);
  } else if (model.phase == Phase::Unloaded) {
    own_.buffers += std::exchange(bytes, 0);  // Whoever has what is left may free it.
  }
  if (bytes == 0) return;

  const Way way = wayOut(model, newest);
  const bool unloads = model.phase == Phase::Unloading;
  if (!unloads && (model.definition.pinned || way == Way::Stay)) return void(own_.pinned += bytes);
  if (blocked) return void(own_.blocked += bytes);
  if (unloads) {
    own_.unloading += bytes;
    return void(own_.leaving += bytes);
  }

  Candidate candidate{bytes, model.history.last, model.history.usualGap(),
                      model.definition.priority};
  candidate.needsOwner = way == Way::Unload ? 1 : 0;
  candidate.member = memory_.member;
  candidate.id = id;
  if (!model.leases.empty() || footprint.inUse || model.phase == Phase::Restoring) {
    candidate.standing = Standing::Busy;
    candidate.last = model.leases.empty() ? 0 : *model.leases.rbegin();
    own_.busy += bytes;
  } else {
    const bool lingers = model.turn.lingering && hasTurn(model);
    candidate.standing = lingers             ? Standing::Lingering
                         : model.waiting > 0 ? Standing::Wanted
                                             : Standing::Idle;
    (way == Way::Unload ? own_.unloadable : own_.idle) += bytes;
  }
  models_.push_back(candidate);
}

void Supply::countPeer(const Peer& peer) {
  others_ += beyondReserve(holdingsOf(peer), peer.reserve);
  claimedByOthers_ += claimOf(peer);
  limit_ = std::min(limit_, peer.limit);
}

// Every member with the same rows must find the same sum, so each counts as others see it.
Bytes Supply::immovable() const {
  Row row;
  describe(row, kNoEvictable);
  Holdings sum = beyondReserve(row.holdings, memory_.reserve);
  sum += others_;
  return sum.used - sum.idle - sum.unloadable;
}

bool Supply::freshFor(Ticket ticket) const {
  return std::all_of(memory_.peers.begin(), memory_.peers.end(),
                     [&](const Peer& peer) { return peer.freshFor(ticket); });
}

Bytes Supply::roomWith(EvictableId id) const {
  return atLeastZero(free_) + memory_.scattered + state_.evictables.at(id).footprint.present;
}

bool Supply::isRefused(const Waiter& waiter) const {
  // Only a try tells whether scattered bytes serve. A model that has come for a lease, and has left
  // again after that was refused, would come in vain again until there is more room.
  const EvictableId id = waiter.request.evictable;
  if (waiter.roomThen && waiter.refusedIn == state_.progress && !state_.evictables.at(id).awake() &&
      roomWith(id) <= *waiter.roomThen) {
    return true;
  }
  const std::uint64_t epoch = waiter.request.kind == Kind::Use ? state_.useEpoch : state_.epoch;
  // A try that is bound to fail would only disturb the other members' figures, and so their tries.
  const bool tooLittle = waiter.lack > 0 && waiter.freeThen > -kUnbounded &&
                         free_ < atLeastZero(waiter.freeThen) + waiter.lack;
  return !waiter.trying && waiter.triedIn == epoch && (free_ <= waiter.freeThen || tooLittle);
}

std::vector<Candidate> Supply::modelsBut(EvictableId id) const { return without(models_, id); }
std::vector<Candidate> Supply::storesBut(EvictableId id) const { return without(stores_, id); }

Candidate Supply::model(EvictableId id) const {
  const auto found =
      std::lower_bound(models_.begin(), models_.end(), id,
                       [](const Candidate& one, EvictableId id) { return one.id < id; });
  return found != models_.end() && found->id == id ? *found : Candidate{};
}

Bytes Supply::idleBytesOf(EvictableId id) const {
  const Candidate found = model(id);
  return found.standing != Standing::Busy ? found.bytes : 0;
}

void Supply::describe(Row& row, EvictableId headsModel) const {
  Holdings& holdings = row.holdings = own_;
  // A model may be all that keeps a segment.
  if (memory_.segments && holdings.unloadable > idleBytesOf(headsModel))
    holdings.unloadable += memory_.scattered;
  if (state_.trimFailed()) {
    holdings.buffers += atLeastZero(holdings.held - holdings.used);
    holdings.used = std::max(holdings.used, holdings.held);
  }
  list(modelsBut(headsModel), memory_.tick, row);
}

}  // namespace vrampool::scheduler
