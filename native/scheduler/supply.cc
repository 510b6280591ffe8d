#include "scheduler/supply.h"

#include <algorithm>
#include <utility>

#include "scheduler/victims.h"

namespace vrampool::scheduler {
namespace {

/// A row lists this many candidates one by one, and sums the rest by how they could give way.
constexpr std::size_t kListedSingly = 3;

Bytes atLeastZero(Bytes bytes) { return std::max<Bytes>(bytes, 0); }
Bytes inPages(Bytes bytes, Bytes page) { return (atLeastZero(bytes) + page - 1) / page * page; }

Bytes sumOf(const std::vector<Candidate>& candidates) {
  Bytes sum = 0;
  for (const Candidate& candidate : candidates) sum += candidate.bytes;
  return sum;
}

Candidate workCandidate(Bytes bytes, std::uint16_t member) {
  return {bytes, 0, 0, 0, Standing::Work, 0, member};
}

void list(std::vector<Candidate> candidates, Bytes most, std::uint64_t tick, Row& row) {
  const auto sortOf = [](const Candidate& one) {
    return std::pair(std::max(one.standing, Standing::Wanted), one.needsOwner);
  };
  sortCandidates(candidates, tick);
  auto* end = row.candidates.begin();
  for (Candidate& candidate : candidates) {
    most -= candidate.bytes = std::min(candidate.bytes, most);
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
  for (const auto part :
       {&Holdings::held, &Holdings::used, &Holdings::leaving, &Holdings::idle,
        &Holdings::unloadable, &Holdings::busy, &Holdings::work, &Holdings::blocked,
        &Holdings::buffers, &Holdings::pinned, &Holdings::acquired, &Holdings::running,
        &Holdings::transfers, &Holdings::blockedWork}) {
    this->*part += other.*part;
  }
  return *this;
}

Way wayOut(const Evictable& model, Ticket ticket) {
  const bool failed = ticket <= model.failedUpTo;
  if (model.footprint.movable && !failed) return Way::Evict;
  const bool losesNothing = model.definition.canUnload && !model.footprint.hasState;
  return losesNothing && (!failed || model.failedForRoom) ? Way::Unload : Way::Stay;
}

Supply::Supply(const State& state, std::int32_t priority, Ticket oldest)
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
      countModel(id, evictable, oldest);
    } else if (evictable.phase == Phase::Evicting) {
      own_.transfers++;
      storeEvicts_ = true;
    } else if (evictable.footprint.present > 0 && oldest > evictable.failedUpTo) {
      const Bytes idle = evictable.footprint.present;
      stores_.push_back({idle, 0, 0, evictable.definition.priority, Standing::Idle, 1, 0, id});
      tensors_ += idle;
    }
  }
  // Work that waits for a free that nobody has promised gives back as little as a buffer does.
  const auto isNested = [&](Ticket ticket) { return state.waiters.at(ticket).nested(); };
  if (std::any_of(state.stalled.begin(), state.stalled.end(), isNested)) {
    own_.buffers += std::exchange(own_.blocked, 0);
  }

  for (const Peer& peer : memory_.peers) countPeer(peer);
  (all_ = own_) += others_;
  limit_ = limit_ / memory_.page * memory_.page;
  capacity_ = std::min(limit_, memory_.obtainable + others_.held);
  free_ = std::max(capacity_ - claimedByOthers_, std::min(memory_.reserve, own_.held)) - own_.used;
}

void Supply::countModel(EvictableId id, const Evictable& model, Ticket oldest) {
  const Footprint& footprint = model.footprint;
  const bool blocked = model.blocked > 0;
  const bool moves = model.phase == Phase::Evicting || model.phase == Phase::Restoring ||
                     model.phase == Phase::Clearing;
  own_.transfers += moves || footprint.inUse ? 1 : 0;
  Bytes bytes = footprint.present;
  if (model.phase == Phase::Restoring) {
    own_.used += footprint.absent;
    bytes += footprint.absent;
  } else if (model.phase == Phase::Evicting) {
    const Bytes leaving = atLeastZero(bytes - model.floor);
    own_.leaving += leaving;
    bytes -= leaving;
  } else if (model.phase == Phase::Clearing) {
    own_.leaving += std::exchange(bytes, 0);
  } else if (model.phase == Phase::Unloaded) {
    own_.buffers += std::exchange(bytes, 0);  // Whoever has what is left may free it.
  }
  if (bytes == 0) return;

  const Way way = wayOut(model, oldest);
  const bool unloads = model.phase == Phase::Unloading;
  if (!unloads && (model.definition.pinned || way == Way::Stay)) return void(own_.pinned += bytes);
  if (blocked) return void(own_.blocked += bytes);
  if (unloads) return void(own_.leaving += bytes);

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

// A row is kept up to date only while its member contends or has been asked.
void Supply::countPeer(const Peer& peer) {
  Holdings holdings = peer.row.holdings;
  if (peer.silent || !(peer.couldGive() || peer.row.contends())) {
    holdings = {};
    holdings.used = holdings.buffers = peer.held;
  }
  holdings.used += atLeastZero(peer.held - std::max(holdings.held, holdings.used));
  holdings.held = peer.held;
  others_ += holdings;
  claimedByOthers_ += peer.row.contends() ? std::max(peer.held, holdings.used) : peer.held;
  limit_ = std::min(limit_, peer.limit);
}

bool Supply::freshFor(Ticket ticket) const {
  return std::all_of(memory_.peers.begin(), memory_.peers.end(),
                     [&](const Peer& peer) { return peer.freshFor(ticket); });
}

Bytes Supply::idleBytesOf(EvictableId id) const {
  const auto found =
      std::lower_bound(models_.begin(), models_.end(), id,
                       [](const Candidate& one, EvictableId id) { return one.id < id; });
  const bool idle = found != models_.end() && found->id == id && found->standing != Standing::Busy;
  return idle ? found->bytes : 0;
}

// What it takes to make its model awake.
Bytes Supply::arrivalOf(const Request& request) const {
  if (!request.isLease()) return 0;
  const Evictable& model = state_.evictables.at(request.evictable);
  const Footprint& footprint = model.footprint;
  switch (model.phase) {
    case Phase::Unloaded:
    case Phase::Clearing:
      return std::max(model.loadedBytes, model.loadNeeds);
    case Phase::Evicting:
      return footprint.absent + atLeastZero(footprint.present - model.floor);
    case Phase::Loaded:
      return footprint.absent;
    default:
      return 0;
  }
}

bool Supply::isRefused(const Waiter& waiter) const {
  return state_.isRefused(waiter) && free_ <= waiter.freeThen;
}

Bytes Supply::needOf(const Waiter& waiter) const {
  const Request& request = waiter.request;
  Bytes bytes = state_.ownBytesOf(request);
  if (request.kind == Kind::Reserve) bytes -= own_.used;
  if (request.wantsMemory() && !request.resident) bytes -= memory_.slack;
  const Bytes need = inPages(arrivalOf(request), memory_.page) + inPages(bytes, memory_.page);
  // Whatever the figures promise, a refusal shows that it needs more than is free.
  return isRefused(waiter) ? std::max(need, atLeastZero(free_) + memory_.page) : need;
}

bool Supply::fits(const Waiter& waiter, Bytes need) const {
  const Request& request = waiter.request;
  if (need <= atLeastZero(free_)) return true;
  if (isRefused(waiter) || !request.wantsMemory()) return false;
  // In the pages layout, resident buffers have pages of their own.
  const Bytes arrival = arrivalOf(request);
  if (!memory_.segments && (request.resident || arrival > 0)) return false;
  return arrival + state_.ownBytesOf(request) <= atLeastZero(free_) + memory_.scattered;
}

// What it could have beside the models that cannot leave, which include its own.
Bytes Supply::roomFor(const Request& request) const {
  Bytes room = limit_ - own_.pinned;
  for (const Peer& peer : memory_.peers) {
    if (peer.couldGive() && peer.freshFor(request.ticket)) room -= peer.row.holdings.pinned;
  }
  const auto own = std::find_if(models_.begin(), models_.end(),
                                [&](const Candidate& one) { return one.id == request.evictable; });
  return room - (request.isLease() && own != models_.end() ? own->bytes : 0);
}

// What it could have without waiting for any work.
Bytes Supply::atOnce(const Request& request) const {
  const Holdings& from = request.kind == Kind::Reserve ? others_ : all_;
  Bytes bytes = std::max(capacity_ - all_.used, free_) + from.leaving;
  if (request.reach == Reach::Cache) return bytes;
  bytes += from.idle - (request.isLease() ? idleBytesOf(request.evictable) : 0);
  if (request.reach == Reach::Idle) return bytes;
  // A model may be all that keeps a segment.
  const Bytes ownModel = request.isLease() ? idleBytesOf(request.evictable) : 0;
  const bool freesSegments = memory_.segments && own_.unloadable > ownModel;
  return bytes + from.unloadable + (freesSegments ? memory_.scattered : 0);
}

Bytes Supply::roomBesideFamily(const Waiter& waiter) const {
  Bytes room = roomFor(waiter.request);
  std::set<EvictableId> models;
  for (Ticket ticket = waiter.request.parent; ticket != 0;) {
    const Work& work = state_.works.at(ticket);
    room -= work.bytes;
    if (work.evictable != kNoEvictable) models.insert(work.evictable);
    ticket = work.parent;
  }
  for (const EvictableId id : models) {
    const Evictable& model = state_.evictables.at(id);
    const bool counted =
        model.definition.pinned || wayOut(model, waiter.request.ticket) == Way::Stay;
    if (!model.definition.store && !counted) room -= model.footprint.present;
  }
  return room;
}

std::optional<Assessment> Supply::assessOwnLimits(const Waiter& waiter) const {
  const Request& request = waiter.request;
  const Bytes bytes = state_.ownBytesOf(request);
  if (bytes == 0 || !request.wantsMemory()) return std::nullopt;
  std::optional<Assessment> worst;
  const auto check = [&](const Share& share) {
    if (bytes <= share.free) return;
    const Bytes reach = share.capacity - share.buffers + (waiter.passed ? share.acquired : 0);
    const Prospect prospect = bytes > share.capacity ? Prospect::Impossible
                              : bytes > reach        ? Prospect::Unpromised
                                                     : Prospect::OwnLimit;
    const Cause cause = prospect == Prospect::OwnLimit ? Cause::Work : Cause::Buffers;
    if (!worst || worst->prospect < prospect) worst = {prospect, cause, bytes, reach};
  };
  if (const auto tag = memory_.tags.find(request.tag); tag != memory_.tags.end())
    check(tag->second);
  if (request.evictable != kNoEvictable) {
    const std::optional<Share>& limit = state_.evictables.at(request.evictable).footprint.limit;
    if (limit) check(*limit);
  }
  return worst;
}

Assessment Supply::assess(const Waiter& waiter) const {
  if (const std::optional<Assessment> limited = assessOwnLimits(waiter)) return *limited;
  const Request& request = waiter.request;
  const Bytes need = needOf(waiter);
  if (fits(waiter, need)) return {Prospect::Fits, Cause::Transfer, need};
  const Bytes least =
      request.blocksThread() ? need : arrivalOf(request) + state_.ownBytesOf(request);
  if (least > roomFor(request)) return {Prospect::Impossible, Cause::None, least};
  if (!freshFor(request.ticket)) return {Prospect::Gathers, Cause::Member, need};
  if (need <= atOnce(request)) return {Prospect::Gathers, Cause::Transfer, need};
  if (request.reach != Reach::All) return {Prospect::Impossible, Cause::None, least};
  return assessWait(waiter, need, least);
}

// While work runs, what it will leave is known only in bytes. Once none does, the pages are exact.
Assessment Supply::assessWait(const Waiter& waiter, Bytes need, Bytes least) const {
  const Request& request = waiter.request;
  const bool reserves = request.kind == Kind::Reserve;
  const Holdings& from = reserves ? others_ : all_;
  const Bytes passers = waiter.passed ? from.acquired : 0;
  const Bytes ceiling =
      capacity_ - limit_ + (reserves ? limit_ - own_.used - from.pinned : roomFor(request));
  const Bytes reach = ceiling - from.buffers + passers;
  const bool anyComes = from.busy + from.work + passers > 0 || from.transfers > 0;
  if (anyComes && least <= reach - from.blocked)
    return {Prospect::Gathers, Cause::Work, need, reach};
  if (storeEvicts_) return {Prospect::Gathers, Cause::Transfer, need, reach};

  // Work that is admitted with the room of tensors may need those very tensors.
  const Bytes awaited = waiter.nested() || waiter.passed ? 0 : own_.acquired;
  const Bytes lack = anyComes ? least - reach + (waiter.nested() ? from.blocked : 0)
                              : need - atOnce(request) - (waiter.nested() ? 0 : from.blocked);
  if (!reserves && tensors_ > 0 && lack > awaited && least <= reach + tensors_ + awaited) {
    return {Prospect::Gathers, Cause::Transfer, need, reach + tensors_, lack - awaited};
  }
  if (from.blocked > 0 && least <= reach) return {Prospect::Blocked, Cause::Work, need, reach};
  const Cause cause = least > ceiling || from.buffers == 0 ? Cause::Device
                      : own_.buffers > 0 && !reserves      ? Cause::Buffers
                                                           : Cause::Member;
  return {Prospect::Unpromised, cause, need, reach};
}

Assessment Supply::assessUse(const Waiter& waiter) const {
  const Request& request = waiter.request;
  const Bytes need = atLeastZero(free_) + inPages(waiter.lack, memory_.page);
  if (waiter.lack == 0) return {Prospect::OwnLimit, Cause::Work};
  if (!freshFor(request.ticket)) return {Prospect::Gathers, Cause::Member, need};
  const Bytes lack = need - atOnce(request);
  if (lack <= 0 || storeEvicts_) return {Prospect::Gathers, Cause::Transfer, need};
  Bytes others = 0;
  for (const Candidate& store : stores_) others += store.id != request.evictable ? store.bytes : 0;
  if (lack > inPages(others, memory_.page)) return {Prospect::OwnLimit, Cause::Work};
  return {Prospect::Gathers, Cause::Transfer, need, 0, lack};
}

std::vector<Candidate> Supply::ownCandidates(EvictableId except) const {
  std::vector<Candidate> candidates;
  std::copy_if(models_.begin(), models_.end(), std::back_inserter(candidates),
               [&](const Candidate& one) { return one.id != except; });
  return candidates;
}

void Supply::describe(Row& row, EvictableId headsModel) const {
  Holdings& holdings = row.holdings = own_;
  if (const Bytes bytes = idleBytesOf(headsModel); bytes > 0) {
    const bool evicts = state_.evictables.at(headsModel).footprint.movable && bytes <= own_.idle;
    (evicts ? holdings.idle : holdings.unloadable) -= bytes;
    holdings.busy += bytes;
  }
  std::vector<Candidate> candidates = ownCandidates(headsModel);
  if (memory_.segments && holdings.unloadable > 0) holdings.unloadable += memory_.scattered;
  if (state_.trimFailedIn == state_.epoch) {
    holdings.buffers += atLeastZero(holdings.held - holdings.used);
    holdings.used = std::max(holdings.used, holdings.held);
  }
  // Nothing below the reserve is to be had.
  holdings.used = std::max(holdings.used, std::min(memory_.reserve, holdings.held));
  const Bytes most = atLeastZero(holdings.used - memory_.reserve);
  Bytes left = most;
  for (Bytes* part : {&holdings.leaving, &holdings.idle, &holdings.unloadable, &holdings.busy,
                      &holdings.work, &holdings.blocked, &holdings.acquired}) {
    left -= * part = std::min(*part, left);
  }
  holdings.buffers = std::max(holdings.buffers, memory_.reserve - holdings.pinned);
  list(std::move(candidates), most, memory_.tick, row);
}

// Members agree on each one's part by their rows alone. Each then picks among all its models.
Plan Supply::planFor(const Head& head, EvictableId own) const {
  const bool ours = head.member == memory_.member;
  const bool helps = !ours || head.kind != Kind::Reserve;
  Row row;
  describe(row, own);
  const Holdings& shown = ours ? own_ : row.holdings;
  const Bytes lack = head.need - (head.capacity - shown.used - others_.used) - others_.leaving -
                     (helps ? shown.leaving : 0);
  std::vector<Candidate> candidates = helps ? ownCandidates(own) : std::vector<Candidate>();
  if (helps) candidates.push_back(workCandidate(own_.work, memory_.member));

  std::vector<Candidate> listed;
  Bytes segments =
      helps && own_.unloadable > idleBytesOf(own) && memory_.segments ? memory_.scattered : 0;
  for (const Peer& peer : memory_.peers) {
    if (!peer.couldGive() || (head.kind == Kind::Reserve && head.member == peer.member)) continue;
    listed.insert(listed.end(), peer.row.candidates.begin(), peer.row.candidates.end());
    listed.push_back(workCandidate(peer.row.holdings.work, peer.member));
    segments += peer.row.holdings.unloadable;
  }
  const bool agreed = !ours || !listed.empty();
  if (agreed && helps) {
    listed.insert(listed.end(), row.candidates.begin(), row.candidates.end());
    listed.push_back(workCandidate(row.holdings.work, memory_.member));
  }

  Plan plan;
  const auto awaited = [&](const Candidate& one) { return mustBeAwaited(one, head.reach); };
  // Running work may be waiting for a nested head, which so takes whatever is idle first.
  std::vector<Candidate> from = agreed ? listed : candidates;
  std::vector<Candidate> idle;
  std::remove_copy_if(from.begin(), from.end(), std::back_inserter(idle), awaited);
  if (head.nested != 0 && sumOf(idle) >= lack) from = idle;
  std::vector<Candidate> chosen = chooseVictims(from, lack, head.reach, head.tick);
  plan.awaitsWork = std::any_of(chosen.begin(), chosen.end(), awaited);
  Bytes part = 0;
  for (const Candidate& victim : chosen) {
    if (victim.member == memory_.member) part += victim.bytes;
    if (victim.member != memory_.member) plan.members.push_back(victim.member);
  }
  // What only its own member can use lies below that one's reserve.
  if (ours && agreed) part += atLeastZero(lack - sumOf(chosen));
  if (!plan.awaitsWork) {
    candidates.erase(std::remove_if(candidates.begin(), candidates.end(), awaited),
                     candidates.end());
  }
  plan.victims = agreed ? chooseVictims(candidates, part, head.reach, head.tick) : chosen;
  Bytes elsewhere = 0;
  for (const Candidate& victim : chosen)
    elsewhere += victim.member != memory_.member ? victim.bytes : 0;
  plan.enough = elsewhere + sumOf(plan.victims) + (head.reach == Reach::All ? segments : 0) >= lack;

  plan.surplus = all_.idle + all_.unloadable - idleBytesOf(own) - lack;
  for (const Candidate& victim : agreed ? chosen : plan.victims) {
    const auto isIt = [&](const Candidate& one) {
      return one.member == victim.member && one.id == victim.id && one.standing == victim.standing;
    };
    const std::vector<Candidate>& among = agreed ? listed : candidates;
    if (victim.standing == Standing::Busy) {
      plan.surplus += std::find_if(among.begin(), among.end(), isIt)->bytes;
    } else if (victim.standing == Standing::Work && !agreed) {
      // Work that has passed the head must not make room for more to pass.
      plan.surplus += own_.work;
      for (auto later = state_.budgets.upper_bound(head.rank.ticket); later != state_.budgets.end();
           ++later) {
        plan.surplus -= later->second;
      }
    }
  }
  return plan;
}

Bytes Supply::keepFor(const Head& head) const {
  Bytes claimed = own_.held + head.need;
  for (const Peer& peer : memory_.peers) {
    claimed += peer.member == head.member ? peer.row.holdings.used : peer.held;
  }
  return own_.held - atLeastZero(claimed - head.capacity);
}

}  // namespace vrampool::scheduler
