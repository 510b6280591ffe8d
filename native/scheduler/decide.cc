#include "scheduler/decide.h"

#include <algorithm>
#include <utility>

#include "scheduler/moves.h"
#include "scheduler/publish.h"
#include "scheduler/supply.h"
#include "scheduler/victims.h"

namespace vrampool::scheduler {
namespace {

using Type = Action::Type;

constexpr Bytes kPatienceMs = 500;
/// Long enough for a driver to free the memory of a process that has died.
constexpr Bytes kGiveUpMs = 3000;

/// What a rule has done.
enum class Effect : std::uint8_t {
  None,
  Changed,  ///< The queue is another, so the pass begins again.
  Acted,    ///< The figures are out of date.
};

template <class Container, class Value>
bool contains(const Container& container, const Value& value) {
  return std::find(container.begin(), container.end(), value) != container.end();
}

/// The first waiter of each line.
std::vector<Waiter*> headsOf(State& state) {
  std::vector<Waiter*> heads;
  heads.reserve(state.lines.size());
  for (const auto& [key, line] : state.lines)
    heads.push_back(&state.waiters.at(line.begin()->ticket));
  return heads;
}

/// One look at the heads of all lines, in order.
class Pass {
 public:
  Pass(State& state, Actions& actions)
      : state_(state), actions_(actions), heads_(headsOf(state)), supply_(survey()) {}

  Effect run() {
    for (const auto rule : {&Pass::reviewStalled, &Pass::serveHeads, &Pass::repay,
                            &Pass::breakDeadlock, &Pass::decideNewcomers}) {
      if (const Effect effect = (this->*rule)(); effect != Effect::None) return effect;
    }
    state_.front = front_;
    publish(state_, supply_, row_, gathering_ ? &*gathering_ : nullptr, actions_);
    return Effect::None;
  }

 private:
  Supply survey() {
    Ticket oldest = std::max(state_.newest, state_.memory.ticket);
    for (const Waiter* waiter : heads_) {
      row_.priority = std::max(row_.priority, waiter->request.priority);
      oldest = std::min(oldest, waiter->request.ticket);
    }
    if (state_.aloneWork > 0) hard_ = row_.hardBarrier = kFirstRank;
    probing_ = state_.probe != 0 && state_.works.at(state_.probe).waits == 0;
    row_.probes = probing_ ? 1 : 0;
    std::int32_t priority = row_.priority;
    for (const Peer& peer : state_.memory.peers) {
      const Row& row = peer.row;
      if (peer.silent || !row.contends()) continue;
      priority = std::max(priority, row.priority);
      probing_ = probing_ || row.probes != 0;
      soft_ = std::min(soft_, row.softBarrier);
      hard_ = std::min(hard_, row.hardBarrier);
      if (row.head.exists() && row.head.rank < remote_.rank) remote_ = row.head;
    }
    if (remote_.exists()) oldest = std::min(oldest, remote_.rank.ticket);
    return {state_, priority, oldest};
  }

  // Order.

  /// Whether running work, or a blocked thread, may be waiting for it. No barrier holds it.
  [[nodiscard]] bool isAwaited(const Waiter& waiter) const {
    const Request& request = waiter.request;
    return waiter.nested() || request.kind >= Kind::Use ||
           (request.hidden && state_.visibleWork > 0);
  }

  [[nodiscard]] Rank rankOf(const Waiter& waiter) const {
    const Request& request = waiter.request;
    const auto ahead = [&](Ticket order) { return Rank{kFirstRank.due, order, request.ticket}; };
    // These never wait for work, so they hold nobody up for long.
    if (request.blocksThread() || state_.isCovered(request)) return ahead(0);
    // A use's caller may hold buffers that the others wait for.
    if (request.kind == Kind::Use) return ahead(waiter.nested() ? 1 : 2);
    if (request.hidden && state_.visibleWork > 0) return ahead(3);
    if (request.kind == Kind::Room) return ahead(4);
    if (!request.isLease()) return waiter.rank;
    const Evictable& model = state_.evictables.at(request.evictable);
    const Turn& turn = model.turn;
    // The room that it has gathered for its model is its own until its lease has it.
    if (turn.rank.ticket == request.ticket) return ahead(5);
    const bool inTurn = (turn.open || request.ticket <= turn.upTo) && supply_.hasTurn(model);
    return inTurn ? std::min(waiter.rank, turn.rank.sharedWith(request.ticket)) : waiter.rank;
  }

  Effect serveHeads() {
    std::vector<std::pair<Rank, Waiter*>> order;
    order.reserve(heads_.size());
    for (Waiter* waiter : heads_) order.emplace_back(rankOf(*waiter), waiter);
    std::sort(order.begin(), order.end());
    for (const auto& [rank, waiter] : order) {
      Effect effect = remote_.rank < rank ? serveRemoteHead() : Effect::None;
      if (effect == Effect::None) effect = consider(*waiter, rank);
      if (effect != Effect::None) return effect;
    }
    return serveRemoteHead();
  }

  // One waiter.

  Effect consider(Waiter& waiter, const Rank& rank) {
    const Request& request = waiter.request;
    if (waiter.trying) {
      if (request.kind == Kind::Use) busyStores_.push_back(request.evictable);
      return request.kind == Kind::Use ? wait(waiter, Cause::Transfer)
                                       : holdLine(waiter, rank, Cause::Transfer);
    }
    if (request.isCommand()) return considerCommand(waiter, rank);
    if (request.kind == Kind::Use) return considerUse(waiter, rank);
    if (request.kind == Kind::Room) return considerRoom(waiter, rank);
    if (request.isLease() && waitsForModel(waiter)) return wait(waiter, Cause::Work);

    const Assessment found = supply_.assess(waiter);
    if (found.prospect == Prospect::Impossible) return refuse(waiter, Failure::NoRoom, found.need);
    if (waitsOnItself(waiter, found)) return refuse(waiter, Failure::Deadlock, found.need);
    const bool awaited = isAwaited(waiter);
    if (!awaited && (hard_ < rank || contains(limitedTags_, request.tag)))
      return follow(waiter, rank);
    if (gathering_ || (!awaited && soft_ < rank)) {
      const bool passes = found.prospect == Prospect::Fits && mayPass(waiter, rank, found.need);
      if (passes) return start(waiter);
      return follow(waiter, rank);
    }

    if (mayBeInItsOwnWay(waiter, found)) {
      if (dropEstimate(waiter)) return Effect::Changed;
      bar(hard_, row_.hardBarrier, rank);
      return holdLine(waiter, rank, Cause::Work);
    }
    if (waiter.drains && found.prospect != Prospect::Unpromised) bar(hard_, row_.hardBarrier, rank);
    switch (found.prospect) {
      case Prospect::Fits:
        return isMoving(request) ? gather(waiter, rank, found) : start(waiter);
      case Prospect::Gathers:
        return gather(waiter, rank, found);
      case Prospect::OwnLimit:
        if (state_.memory.tags.count(request.tag) != 0) limitedTags_.push_back(request.tag);
        return wait(waiter, Cause::Work);
      case Prospect::Blocked:
        waiter.drains = true;
        bar(hard_, row_.hardBarrier, rank);
        return holdLine(waiter, rank, Cause::Work);
      default:
        return awaitFrees(waiter, rank, found);
    }
  }

  /// Whether all the work here that it could wait for may be waiting for it, or for its like.
  [[nodiscard]] bool mayBeInItsOwnWay(const Waiter& waiter, const Assessment& found) const {
    return waiter.request.hidden && found.cause == Cause::Work && state_.visibleWork > 0 &&
           state_.visibleWork == state_.works.size();
  }

  /// Such a lease keeps its place, but holds up nobody.
  [[nodiscard]] bool waitsForModel(const Waiter& waiter) const {
    const Request& request = waiter.request;
    const Phase phase = state_.evictables.at(request.evictable).phase;
    return phase == Phase::Loading || phase == Phase::Unloading ||
           contains(commanded_, request.evictable) || (probing_ && state_.isProbe(request));
  }

  [[nodiscard]] bool isMoving(const Request& request) const {
    if (!request.isLease()) return false;
    const Phase phase = state_.evictables.at(request.evictable).phase;
    return phase != Phase::Loaded && phase != Phase::Unloaded;
  }

  /// Work that runs on the parent's budget may end, and leave that to this waiter.
  [[nodiscard]] bool waitsOnItself(const Waiter& waiter, const Assessment& found) const {
    const Request& request = waiter.request;
    if (!waiter.nested() || found.prospect == Prospect::Fits) return false;
    const bool mayBorrow = state_.sizeOf(request) <= request.parentBudget &&
                           !state_.works.at(request.parent).children.empty();
    return !mayBorrow && found.prospect >= Prospect::Blocked &&
           found.need - state_.memory.page >= supply_.roomBesideFamily(waiter);
  }

  [[nodiscard]] bool mayPass(const Waiter& waiter, const Rank& rank, Bytes need) const {
    const Request& request = waiter.request;
    const Evictable* model = request.isLease() ? &state_.evictables.at(request.evictable) : nullptr;
    const bool sizeUnknown =
        state_.isProbe(request) || (model != nullptr && model->phase == Phase::Unloaded &&
                                    model->loadedBytes + model->loadNeeds == 0);
    if (sizeUnknown || isMoving(request)) return false;
    const bool awake = model != nullptr && model->awake();
    const bool takesNothing = need == 0 && state_.ownBytesOf(request) == 0;
    if (!isAwaited(waiter) && soft_ < rank && !awake && !takesNothing) return false;
    if (!gathering_) return true;

    const Plan& plan = gathering_->plan;
    bool chosen = false;
    for (const Candidate& victim : plan.victims) {
      chosen = chosen || (model != nullptr && victim.id == request.evictable);
      if (!awake || victim.standing != Standing::Busy || victim.id == request.evictable) continue;
      // The head waits anyway, for a lease that is older than itself.
      const std::set<Ticket>& leases = state_.evictables.at(victim.id).leases;
      if (!leases.empty() && *leases.begin() < gathering_->head.rank.ticket) return true;
    }
    if (chosen) return false;
    const bool withinReserve =
        gathering_->waiter == 0 && supply_.own().used + need <= state_.memory.reserve;
    const bool keepsModel = model != nullptr && request.evictable != gathering_->model;
    const Bytes cost = (takesNothing ? 0 : std::max(need, state_.memory.page)) +
                       (keepsModel ? supply_.idleBytesOf(request.evictable) : 0);
    return withinReserve || (takesNothing && !plan.victims.empty()) ||
           cost <= std::max<Bytes>(plan.surplus, 0);
  }

  Effect start(Waiter& waiter) {
    const Request& request = waiter.request;
    // The line moves, so those behind have not waited in vain.
    if (waiter.patience != Countdown::Off) state_.overdueUpTo = 0;
    waiter.freeThen = supply_.free();
    if (request.isLease() && !state_.evictables.at(request.evictable).awake()) {
      bringIn(state_, waiter, actions_);
    } else {
      grant(state_, waiter, actions_);
    }
    return Effect::Acted;
  }

  static Effect wait(Waiter& waiter, Cause cause) {
    waiter.cause = cause;
    return Effect::None;
  }

  static void bar(Rank& here, Rank& published, const Rank& rank) {
    here = std::min(here, rank);
    published = std::min(published, rank);
  }

  /// For a waiter that gathers nothing now, but whose room later ones must not take.
  Effect holdLine(Waiter& waiter, const Rank& rank, Cause cause) {
    bar(soft_, row_.softBarrier, rank);
    if (front_ == 0) front_ = waiter.request.ticket;
    return wait(waiter, cause);
  }

  /// For a waiter behind another. Members that come later must not take its place.
  Effect follow(Waiter& waiter, const Rank& rank) {
    row_.softBarrier = std::min(row_.softBarrier, rank);
    const bool behindOwn = front_ != 0 && (!gathering_ || gathering_->waiter != 0);
    const Cause other = state_.aloneWork > 0 || !limitedTags_.empty() ? Cause::Work : Cause::Member;
    return wait(waiter, behindOwn ? state_.waiters.at(front_).cause : other);
  }

  /// A size that only the past suggests is dropped first.
  bool dropEstimate(Waiter& waiter) {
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
    } else if (model.phase != Phase::Unloaded || std::exchange(model.loadedBytes, 0) == 0) {
      return false;
    }
    waiter.triedIn = 0;
    return true;
  }

  Effect refuse(Waiter& waiter, Failure failure, Bytes need) {
    if (!dropEstimate(waiter)) fail(state_, waiter, failure, actions_, need);
    return Effect::Changed;
  }

  // Gathering.

  Effect gather(Waiter& waiter, const Rank& rank, const Assessment& found) {
    const Request& request = waiter.request;
    const EvictableId model = request.isLease() ? request.evictable : kNoEvictable;
    Head& head = row_.head;
    head = {rank,
            found.need,
            supply_.capacity(),
            state_.memory.tick,
            state_.memory.member,
            request.kind,
            request.reach,
            static_cast<std::uint16_t>(isAwaited(waiter))};
    const Gathering& gathering =
        gathering_.emplace(Gathering{head, supply_.planFor(head, model), request.ticket, model});
    if (front_ == 0) front_ = request.ticket;
    if (found.fromStores > 0) return evictTensors(found.fromStores, request);

    // A wake takes pages as evictions give them up, so that their copies overlap.
    const bool sleeps = model != kNoEvictable &&
                        state_.evictables.at(model).phase == Phase::Loaded &&
                        !state_.evictables.at(model).awake();
    Bytes leaving = 0;
    for (const auto& [id, other] : state_.evictables) {
      if (other.phase != Phase::Evicting || other.definition.store) continue;
      leaving += std::max<Bytes>(other.footprint.present - other.floor, 0);
    }
    if (sleeps && found.need <= supply_.free() + leaving) return start(waiter);

    const Plan& plan = gathering.plan;
    const bool ownRoom = found.need <= supply_.free() + supply_.own().leaving;
    const bool elsewhere = !ownRoom && (found.cause == Cause::Member || plan.victims.empty()) &&
                           found.cause != Cause::Work;
    waiter.cause = elsewhere                         ? Cause::Member
                   : plan.awaitsWork || !plan.enough ? Cause::Work
                                                     : Cause::Transfer;
    return evictVictims();
  }

  Effect serveRemoteHead() {
    const Head head = std::exchange(remote_, {});
    if (!head.exists() || gathering_ || (head.nested == 0 && std::min(soft_, hard_) < head.rank)) {
      return Effect::None;
    }
    gathering_ = {head, supply_.planFor(head, kNoEvictable), 0, kNoEvictable};
    const Effect effect = trimTo(supply_.keepFor(head));
    return effect != Effect::None ? effect : evictVictims();
  }

  Effect evictVictims() {
    const auto& [head, plan, waiter, model] = *gathering_;
    const bool worthwhile = plan.enough || head.kind == Kind::Room;
    if (plan.awaitsWork || !worthwhile || !supply_.freshFor(head.rank.ticket)) return Effect::None;
    Effect effect = Effect::None;
    for (const Candidate& victim : plan.victims) {
      if (state_.evictables.at(victim.id).phase != Phase::Loaded) continue;
      if (victim.needsOwner != 0) {
        unload(state_, victim.id, head.rank, actions_);
      } else {
        evict(state_, victim.id, victim.bytes, head.kind == Kind::Room ? 0 : waiter, actions_);
      }
      effect = Effect::Acted;
    }
    return effect;
  }

  Effect evictTensors(Bytes bytes, const Request& request) {
    std::vector<Candidate> stores = supply_.stores();
    for (Candidate& store : stores) store.bytes = store.id == request.evictable ? 0 : store.bytes;
    for (const Candidate& store : chooseVictims(stores, bytes, Reach::All, 0)) {
      evict(state_, store.id, store.bytes, request.ticket, actions_);
    }
    return Effect::Acted;
  }

  Effect trimTo(Bytes keep) {
    const Holdings& own = supply_.own();
    keep = std::max({keep, own.used, state_.memory.reserve});
    if (keep >= own.held || state_.trimming || state_.trimFailedIn == state_.epoch)
      return Effect::None;
    state_.trimming = true;
    actions_.push_back({Type::Trim, 0, keep});
    return Effect::Acted;
  }

  // Waits that nobody has promised to end.

  // It holds the line for as long as frees bring it closer, since the buffers may be those of
  // requests that are about to end.
  Effect awaitFrees(Waiter& waiter, const Rank& rank, const Assessment& found) {
    const Ticket ticket = waiter.request.ticket;
    waiter.cause = found.cause;
    waiter.reach = std::max(waiter.reach, found.reach);
    if (ticket > state_.overdueUpTo) {
      if (std::exchange(waiter.patience, Countdown::Running) != Countdown::Running) {
        waiter.reachThen = waiter.reach;
        waiter.newestThen = state_.newest;
        actions_.push_back(setTimer(TimerKind::Patience, ticket, kPatienceMs));
      }
      if (state_.memory.tags.count(waiter.request.tag) == 0 || found.need > supply_.free()) {
        return holdLine(waiter, rank, found.cause);
      }
      limitedTags_.push_back(waiter.request.tag);
      return Effect::None;
    }
    if (dropEstimate(waiter)) return Effect::Changed;
    if (!std::exchange(waiter.passed, true)) {
      state_.passed++;
      actions_.push_back({Type::ResetTally});
      if (supply_.own().acquired > 0) return Effect::Acted;
    }
    waiter.patience = Countdown::Over;
    waiter.drains = false;
    waiter.revivesAt = found.need <= found.reach ? found.reach + 1 : 0;
    state_.stall(waiter);
    return Effect::Changed;
  }

  Effect reviewStalled() {
    for (const Ticket ticket : state_.stalled) {
      Waiter& waiter = state_.waiters.at(ticket);
      if (waiter.request.isLease() && waitsForModel(waiter)) continue;
      const Assessment found = supply_.assess(waiter);
      const bool unanswered = found.prospect == Prospect::Gathers && found.cause == Cause::Member;
      const bool inVain = found.prospect == Prospect::Unpromised ||
                          (found.cause == Cause::Work && found.prospect != Prospect::OwnLimit &&
                           found.reach < waiter.revivesAt);
      if (unanswered || inVain) {
        if (found.prospect == Prospect::Unpromised) waiter.cause = found.cause;
        if (const Effect effect = giveUp(waiter, found.need); effect != Effect::None) return effect;
        continue;
      }
      state_.enqueue(waiter);
      // A try among scattered bytes is no progress, so it goes back to waiting if that fails.
      if (found.prospect != Prospect::Fits) state_.overdueUpTo = 0;
      waiter.patience = Countdown::Off;
      return Effect::Changed;
    }
    return Effect::None;
  }

  // A caller without a timeout must not wait for ever on a program outside the group, nor on
  // buffers that may be its own while all work waits.
  Effect giveUp(Waiter& waiter, Bytes need) {
    const Request& request = waiter.request;
    const bool holdsUpAll =
        waiter.nested() && request.kind != Kind::Buffers && supply_.all().running == 0;
    if (request.timed || !(waiter.cause == Cause::Device || holdsUpAll || request.blocksThread())) {
      if (waiter.giveUp == Countdown::Over) waiter.giveUp = Countdown::Off;
      return Effect::None;
    }
    if (waiter.giveUp == Countdown::Over) return refuse(waiter, Failure::NoRoom, need);
    if (std::exchange(waiter.giveUp, Countdown::Running) == Countdown::Off) {
      actions_.push_back(setTimer(TimerKind::GiveUp, request.ticket, kGiveUpMs));
    }
    return Effect::None;
  }

  // Requests that ask for no budget.

  Effect considerCommand(Waiter& waiter, const Rank& rank) {
    const Request& request = waiter.request;
    const EvictableId id = request.evictable;
    const Evictable& model = state_.evictables.at(id);
    const Footprint& footprint = model.footprint;
    const bool sleeps = request.kind == Kind::Sleep;
    const bool gone =
        sleeps && model.phase == Phase::Loaded && footprint.asleep && footprint.present == 0;
    if (model.phase == Phase::Unloaded || gone) return start(waiter);
    if (model.phase != Phase::Loaded || !model.leases.empty() || footprint.inUse) {
      // Blocked leases may be waiting for later ones.
      if (model.blocked == 0) commanded_.push_back(id);
      return wait(waiter, model.leases.empty() ? Cause::Transfer : Cause::Work);
    }
    const Way way = sleeps ? wayOut(model, request.ticket) : Way::Unload;
    if (way == Way::Stay) return refuse(waiter, Failure::MoveFailed, 0);
    if (way == Way::Evict) evict(state_, id, kUnbounded, 0, actions_);
    if (way == Way::Unload) unload(state_, id, rank, actions_);
    return Effect::Acted;
  }

  Effect considerUse(Waiter& waiter, const Rank& rank) {
    const EvictableId id = waiter.request.evictable;
    const Evictable& store = state_.evictables.at(id);
    if (contains(busyStores_, id) || anyTries(store)) return wait(waiter, Cause::Transfer);
    if (!state_.isRefused(waiter)) return start(waiter);
    // Nobody passes a nested use, since running work waits for it.
    busyStores_.push_back(id);
    const Assessment found = supply_.assessUse(waiter);
    if (found.prospect == Prospect::Gathers) {
      return gathering_ ? follow(waiter, rank) : gather(waiter, rank, found);
    }
    if (store.leases.empty()) return refuse(waiter, Failure::NoRoom, 0);
    waitingStores_.push_back(id);
    return wait(waiter, Cause::Work);
  }

  [[nodiscard]] bool anyTries(const Evictable& store) const {
    return std::any_of(heads_.begin(), heads_.end(), [&](const Waiter* other) {
      return other->trying && store.leases.count(other->request.ticket) != 0;
    });
  }

  Effect considerRoom(Waiter& waiter, const Rank& rank) {
    if (gathering_) return follow(waiter, rank);
    const Request& request = waiter.request;
    const Holdings& all = supply_.all();
    const Holdings& own = supply_.own();
    const bool fresh = supply_.freshFor(request.ticket);
    const bool lacks = supply_.capacity() - all.used < request.bytes;
    const Bytes more = all.idle + all.leaving +
                       (request.reach == Reach::All ? all.unloadable + all.busy + all.work : 0);
    if (fresh && !(lacks && more > 0)) {
      const Effect effect = trimTo(own.held - supply_.excess());
      if (effect != Effect::None) return effect;
      return state_.trimming ? wait(waiter, Cause::Transfer) : start(waiter);
    }
    return gather(waiter, rank,
                  {Prospect::Gathers, fresh ? Cause::Transfer : Cause::Member, request.bytes});
  }

  Effect repay() {
    state_.overLimit = supply_.excess() > 0;
    if (!state_.overLimit) return Effect::None;
    const Holdings& own = supply_.own();
    if (const Effect effect = trimTo(own.held - supply_.excess()); effect != Effect::None)
      return effect;
    const auto repays = [](const Waiter* waiter) { return waiter->request.kind == Kind::Room; };
    const bool mayHelp = own.idle > 0 && own.used > state_.memory.reserve && !state_.trimming &&
                         own.leaving == 0 && supply_.all().used > supply_.capacity();
    if (!mayHelp || std::any_of(heads_.begin(), heads_.end(), repays)) return Effect::None;
    actions_.push_back({Type::Repay});
    return Effect::Acted;
  }

  // Deadlocks.

  /// Whether it could go on only if blocked work ended.
  [[nodiscard]] bool isStuck(const Waiter& waiter) const {
    const Request& request = waiter.request;
    if (request.isCommand()) return !state_.evictables.at(request.evictable).leases.empty();
    if (request.kind == Kind::Use) return state_.isRefused(waiter);
    if (request.isLease() && waitsForModel(waiter)) return true;
    if (request.kind == Kind::Room) return false;
    const Prospect prospect = supply_.assess(waiter).prospect;
    return prospect == Prospect::Blocked || prospect == Prospect::OwnLimit;
  }

  /// Only here does a waiter that is not first in its line get a look. True if that changed it.
  bool lastResort(Waiter& waiter) {
    Request& request = waiter.request;
    const Bytes size = state_.sizeOf(request);
    const bool lendable = request.kind == Kind::Budget || (request.isLease() && !request.resident);
    if (lendable && size > request.spare && size <= request.parentBudget &&
        !state_.isRefused(waiter)) {
      request.spare = size;
    } else if (!waiter.line || waiter.line->apart != 0 || isStuck(waiter) ||
               contains(heads_, &waiter)) {
      return false;
    }
    state_.enqueue(waiter, true);
    return true;
  }

  Effect breakDeadlock() {
    const Holdings& all = supply_.all();
    if (state_.nested.empty() || gathering_ || all.running + all.transfers > 0) return Effect::None;
    for (const Ticket ticket : state_.nested) {
      if (lastResort(state_.waiters.at(ticket))) return Effect::Changed;
    }
    for (const Ticket ticket : state_.nested) {
      if (!isStuck(state_.waiters.at(ticket))) return Effect::None;
    }
    for (const Ticket ticket : state_.nested) {
      if (dropEstimate(state_.waiters.at(ticket))) return Effect::Changed;
    }
    const Ticket youngest = row_.stuck = row_.asks = *state_.nested.rbegin();
    row_.immovable = supply_.immovable();
    // A member that saw other figures may yet find that one of its waiters can go on.
    const auto agrees = [&](const Peer& peer) {
      const Row& row = peer.row;
      if (peer.silent || row.holdings.blockedWork == 0 || !row.contends()) return true;
      return row.stuck != 0 && row.stuck < youngest && row.immovable == row_.immovable;
    };
    const std::vector<Peer>& peers = state_.memory.peers;
    if (!supply_.freshFor(youngest) || !std::all_of(peers.begin(), peers.end(), agrees))
      return Effect::None;
    const Waiter& waiter = state_.waiters.at(youngest);
    const Request& request = waiter.request;
    const bool forModel = request.isCommand() || (request.isLease() && waitsForModel(waiter));
    const Bytes need = forModel || request.kind == Kind::Use ? 0 : supply_.assess(waiter).need;
    fail(state_, waiter, forModel ? Failure::Circular : Failure::Deadlock, actions_, need);
    return Effect::Changed;
  }

  // Newcomers.

  /// Whether only transfers lie between the waiter and its grant.
  [[nodiscard]] bool isOnItsWay(const Waiter& waiter) const {
    const Request& request = waiter.request;
    if (request.isLease() && state_.evictables.at(request.evictable).phase == Phase::Loading) {
      return state_.evictables.at(request.evictable).waiting == 1;
    }
    return gathering_ && gathering_->waiter == request.ticket && waiter.cause != Cause::Work &&
           !gathering_->plan.awaitsWork;
  }

  Effect decideNewcomers() {
    const auto slow = [](const Waiter* one) {
      return one->trying && one->request.kind != Kind::Use;
    };
    const bool anySlow = std::any_of(heads_.begin(), heads_.end(), slow);
    bool deferred = anySlow;
    for (auto next = state_.undecided.begin(); next != state_.undecided.end();) {
      Waiter& waiter = state_.waiters.at(*next++);
      const Request& request = waiter.request;
      const bool isUse = request.kind == Kind::Use;
      const bool forModel = request.isLease() && !state_.evictables.at(request.evictable).awake();
      deferred = deferred || (!isUse && !forModel && isOnItsWay(waiter));
      if (isUse ? waiter.trying || !contains(waitingStores_, request.evictable) : deferred) {
        if (waitingStores_.empty() && (deferred || state_.undecided.size() > state_.lines.size()))
          break;
        continue;
      }
      if (!isUse && !waiter.waited && !(request.isLease() && waitsForModel(waiter))) {
        const Assessment found = supply_.assess(waiter);
        if (found.prospect == Prospect::Impossible)
          return refuse(waiter, Failure::NoRoom, found.need);
      }
      const bool full = !isUse && !waiter.waited && state_.counted >= state_.queueLimit &&
                        !isOnItsWay(waiter) && !waiter.continues;
      if (full || request.impatient) {
        state_.front = front_;
        if (waiter.line)
          waiter.cause = state_.waiters.at(state_.lines.at(*waiter.line).begin()->ticket).cause;
        fail(state_, waiter, full ? Failure::QueueFull : Failure::TimedOut, actions_);
        return Effect::Changed;
      }
      waiter.waited = true;
      if (!isUse && !std::exchange(waiter.counted, true)) state_.counted++;
      state_.undecided.erase(request.ticket);
    }
    return Effect::None;
  }

  State& state_;
  Actions& actions_;
  const std::vector<Waiter*> heads_;

  // survey() sets these, so they come before the supply.
  Row row_;
  Head remote_;  ///< The first of the other members' heads, until its place is reached.
  Rank soft_;
  Rank hard_;
  bool probing_ = false;
  const Supply supply_;

  std::optional<Gathering> gathering_;
  Ticket front_ = 0;
  std::vector<TagId> limitedTags_;
  std::vector<EvictableId> commanded_;
  std::vector<EvictableId> busyStores_;
  std::vector<EvictableId> waitingStores_;
};

}  // namespace

void decide(State& state, Actions& actions) {
  Effect effect = Effect::Changed;
  while (effect == Effect::Changed) effect = Pass(state, actions).run();
  if (effect == Effect::Acted) actions.push_back({Type::Look});
}

}  // namespace vrampool::scheduler
