#include "scheduler/pass.h"

#include <algorithm>
#include <utility>

#include "scheduler/moves.h"
#include "scheduler/publish.h"
#include "scheduler/victims.h"

namespace vrampool::scheduler {

Pass::Pass(State& state, Actions& actions) : state_(state), actions_(actions), supply_(survey()) {
  for (Waiter* head : heads_) {
    if (head->trying && head->request.kind != Kind::Use) keepRoom(state_.ownBytesOf(head->request));
    if (head->trying || state_.isMoving(head->request)) continue;
    head->freeThen = std::min(head->freeThen, supply_.free());
    if (head->lack > 0 && !head->lackedBeyond) head->lackedBeyond = atLeastZero(supply_.free());
  }
}

Supply Pass::survey() {
  heads_.reserve(state_.lines.size());
  for (const auto& [key, line] : state_.lines) {
    heads_.push_back(&state_.waiters.at(line.begin()->ticket));
    row_.priority = std::max(row_.priority, heads_.back()->request.priority);
  }
  if (state_.aloneWork > 0 && !state_.hasStalledWork()) raiseHardBarrier(kFirstRank);
  probing_ = state_.probe != 0 && state_.works.at(state_.probe).waits == 0;
  row_.probes = probing_ ? 1 : 0;
  std::int32_t priority = row_.priority;
  for (const Peer& peer : state_.memory.peers) {
    const Row& row = peer.row;
    if (peer.silent || !row.contends()) continue;
    priority = std::max(priority, row.priority);
    probing_ = probing_ || row.probes != 0;
    kept_ += row.kept;
    soft_ = std::min(soft_, row.softBarrier);
    hard_ = std::min(hard_, row.hardBarrier);
    if (row.head.exists() && row.head.rank < remote_.rank) remote_ = row.head;
  }
  return {state_, priority, std::max(state_.newest, remote_.rank.ticket)};
}

bool Pass::isAwaited(const Waiter& waiter) const {
  return waiter.nested() || waiter.request.kind >= Kind::Use || state_.mayBeAwaited(waiter.request);
}

bool Pass::waitsForModel(const Request& request) const {
  if (!request.isLease()) return false;
  const Phase phase = state_.evictables.at(request.evictable).phase;
  return phase == Phase::Loading || phase == Phase::Unloading ||
         isClosed(Gate::Model, request.evictable) || (probing_ && state_.isProbe(request));
}

Effect Pass::start(Waiter& waiter, Bytes restoresAtMost) {
  const Request& request = waiter.request;
  // The line moves, so those behind have not waited in vain.
  if (waiter.patience != Countdown::Off) state_.overdueUpTo = 0;
  waiter.freeThen = supply_.free();
  waiter.refusedIn = 0;
  if (request.isLease()) waiter.roomThen = supply_.roomWith(request.evictable);
  if (request.isLease() && !state_.evictables.at(request.evictable).awake()) {
    bringIn(state_, waiter, restoresAtMost, actions_);
  } else {
    grant(state_, waiter, actions_);
  }
  return Effect::Acted;
}

Effect Pass::wait(Waiter& waiter, Cause cause) {
  waiter.cause = cause;
  return Effect::None;
}

Effect Pass::holdLine(Waiter& waiter, const Rank& rank, Cause cause) {
  soft_ = std::min(soft_, rank);
  row_.softBarrier = std::min(row_.softBarrier, rank);
  if (front_ == 0) front_ = waiter.request.ticket;
  return wait(waiter, cause);
}

void Pass::keepRoom(Bytes bytes) {
  kept_ += bytes;
  row_.kept += bytes;
}

void Pass::raiseHardBarrier(const Rank& rank) {
  hard_ = std::min(hard_, rank);
  row_.hardBarrier = std::min(row_.hardBarrier, rank);
}

Effect Pass::follow(Waiter& waiter, const Rank& rank) {
  row_.softBarrier = std::min(row_.softBarrier, rank);
  if (front_ != 0 && (!gathering_ || gathering_->waiter != 0))
    return wait(waiter, state_.waiters.at(front_).cause);
  return wait(waiter, row_.kept > 0          ? Cause::Transfer
                      : state_.aloneWork > 0 ? Cause::Work
                                             : Cause::Member);
}

bool Pass::dropEstimate(Waiter& waiter) {
  Request& request = waiter.request;
  if (!request.isLease()) return false;
  Evictable& model = state_.evictables.at(request.evictable);
  if (request.sizing != Sizing::Exact && state_.ownBytesOf(request) > 0) {
    // What it learned holds for leases that are not short of room for the work around them.
    if (request.sizing == Sizing::Learned && !isAwaited(waiter)) {
      model.peaksOf(request.resident) = {};
    } else {
      request.sizing = Sizing::Exact;
      request.bytes = 0;
    }
  } else if (model.phase != Phase::Unloaded || waiter.roomThen ||
             std::exchange(model.loadedBytes, 0) == 0) {
    return false;
  }
  waiter.triedIn = waiter.refusedIn = 0;
  return true;
}

Effect Pass::refuse(Waiter& waiter, Failure failure, Bytes need) {
  if (!dropEstimate(waiter)) fail(state_, waiter, failure, actions_, need);
  return Effect::Changed;
}

Effect Pass::gather(Waiter& waiter, const Rank& rank, const Assessment& found) {
  const Request& request = waiter.request;
  const EvictableId spared = request.kind == Kind::Room ? state_.sparedBy(request) : kNoEvictable;
  const EvictableId model = request.isLease() ? request.evictable : spared;
  const Head head = row_.head = {rank,
                                 found.need,
                                 supply_.capacity(),
                                 state_.memory.tick,
                                 state_.memory.member,
                                 request.kind,
                                 request.reach,
                                 isAwaited(waiter),
                                 request.impatient,
                                 supply_.idleBytesOf(model)};
  const Plan& plan =
      gathering_.emplace(Gathering{head, planFor(supply_, head, model), request.ticket, model})
          .plan;
  if (front_ == 0) front_ = request.ticket;
  if (found.fromStores > 0) {
    for (const Candidate& store :
         chooseVictims(supply_.storesBut(request.evictable), found.fromStores, Reach::All, 0)) {
      evict(state_, store.id, store.bytes, request.ticket, actions_);
    }
    return Effect::Acted;
  }

  const bool ownRoom = found.need <= supply_.free() + supply_.own().leaving;
  const bool forWork = found.cause == Cause::Work || plan.awaitsWork || !plan.enough;
  const bool elsewhere = found.cause == Cause::Member || (!forWork && plan.victims.empty());
  waiter.cause = !ownRoom && elsewhere ? Cause::Member : forWork ? Cause::Work : Cause::Transfer;
  const bool wakes = request.isLease() && state_.evictables.at(model).asleep();
  return wakes ? beginWake(waiter, found.need, plan) : evictVictims();
}

// A wake takes pages as evictions give them up, so that their copies overlap. It first goes as far
// as it can without its victims of a higher priority, which keep their budgets and serve meanwhile.
Effect Pass::beginWake(Waiter& waiter, Bytes need, const Plan& plan) {
  const Request& request = waiter.request;
  Bytes lack = need - supply_.free();
  for (const auto& [id, other] : state_.evictables) lack -= other.leaving();
  if (lack <= 0) return start(waiter);

  const Evictable& model = state_.evictables.at(request.evictable);
  const bool hasBegun = model.turn.rank.ticket == request.ticket;
  if (hasBegun || plan.victims.empty() || !plan.enough) return evictVictims();
  if (plan.victims.front().priority <= request.priority) return evictVictims(request.priority);
  Bytes part = model.footprint.absent - lack;
  for (const Candidate& victim : plan.victims)
    part -= supply_.inPages(state_.evictables.at(victim.id).peaksOf(false).largest());
  return part > 0 ? start(waiter, part) : evictVictims();
}

Effect Pass::serveRemoteHead(const Rank& rank) {
  if (!(remote_.rank < rank)) return Effect::None;
  const Head head = std::exchange(remote_, {});
  if (gathering_ || (head.nested == 0 && std::min(soft_, hard_) < head.rank)) return Effect::None;
  gathering_ = {head, planFor(supply_, head, kNoEvictable), 0, kNoEvictable};
  const Effect effect = trimTo(keepFor(supply_, head));
  return effect != Effect::None ? effect : evictVictims();
}

Effect Pass::evictVictims(std::int32_t upTo) {
  if (!gathering_) return Effect::None;
  const auto& [head, plan, waiter, model] = *gathering_;
  const bool worthwhile = plan.enough || head.kind == Kind::Room;
  if (plan.awaitsWork || !worthwhile || !supply_.freshFor(head.rank.ticket)) return Effect::None;
  Effect effect = Effect::None;
  for (const Candidate& victim : plan.victims) {
    if (victim.priority > upTo || state_.evictables.at(victim.id).phase != Phase::Loaded) continue;
    if (victim.needsOwner != 0) {
      unload(state_, victim.id, head.rank, actions_);
    } else {
      evict(state_, victim.id, victim.bytes, head.kind == Kind::Room ? 0 : waiter, actions_);
    }
    effect = Effect::Acted;
  }
  return effect;
}

Effect Pass::trimTo(Bytes keep) {
  const Holdings& own = supply_.own();
  keep = std::max({keep, own.used, state_.memory.reserve});
  if (keep >= own.held || state_.trimming || state_.trimFailed()) return Effect::None;
  state_.trimming = true;
  state_.trimsTo = keep;
  state_.trimFailedIn = 0;
  actions_.push_back({Action::Type::Trim, 0, keep});
  return Effect::Acted;
}

void Pass::declareStuck(Ticket youngest) {
  row_.stuck = row_.asks = youngest;
  row_.immovable = supply_.immovable();
}

void Pass::finish() {
  state_.front = front_;
  publish(state_, supply_, row_, gathering_ ? &*gathering_ : nullptr, actions_);
}

}  // namespace vrampool::scheduler
