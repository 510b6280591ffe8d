#include "scheduler/step.h"

#include <cmath>
#include <utility>

#include "scheduler/decide.h"
#include "scheduler/moves.h"

namespace vrampool::scheduler {
namespace {

using Type = Action::Type;

/// A stream's turn lasts this many times the swap that brought its model in.
constexpr double kStreamTurn = 4;
/// Longer than a generating loop takes between two tokens.
constexpr Bytes kLingerMs = 25;

/// What plain buffers, the other members and the device keep from this member's models and work.
std::tuple<Bytes, Bytes, Bytes> heldByOthers(const Snapshot& memory) {
  Bytes members = 0;
  for (const Peer& peer : memory.peers) members += peer.held;
  return {memory.buffers, members, memory.obtainable};
}

/// Enters an event in the state. Each method tells whether a decision is due.
class Recorder {
 public:
  Recorder(State& state, Actions& actions) : state_(state), actions_(actions) {}

  bool operator()(const Submit& event) {
    const Request& request = event.request;
    const bool ofEvictable = request.kind >= Kind::Lease && request.kind <= Kind::Unload;
    Evictable* evictable = find(request.evictable);
    if (ofEvictable && (evictable == nullptr || evictable->removed)) {
      actions_.push_back({Type::Fail, request.ticket, 0, request.evictable, Failure::Closed});
      return false;
    }
    Waiter& waiter = state_.addWaiter(request);
    if (request.isLease()) {
      evictable->history.add(request.tick);
      waiter.continues = request.streaming && evictable->streams > 0;
      evictable->streams -= waiter.continues ? 1 : 0;
    }
    const bool held = ofEvictable && state_.holds(waiter.request.parent, request.evictable);
    if (held && (request.isCommand() || (request.isLease() && !evictable->awake()))) {
      fail(state_, waiter, Failure::Circular, actions_);
      return !state_.quiet();
    }
    state_.enqueue(waiter);
    // With nobody to overtake, the try itself is the cheapest way to learn whether it fits.
    const bool unopposed = state_.waiters.size() == 1 && !event.contended &&
                           state_.aloneWork == 0 && request.wantsMemory() &&
                           !(state_.probe != 0 && state_.isProbe(request));
    if (request.ready || (unopposed && (!request.isLease() || evictable->awake()))) {
      grant(state_, waiter, actions_);
      return false;
    }
    if (request.wantsMemory()) state_.undecided.insert(request.ticket);
    return true;
  }

  bool operator()(const Cancel& event) {
    if (const Waiter* waiter = findWaiter(event.ticket)) {
      if (waiter->trying) state_.endWork(event.ticket);
      state_.removeWaiter(*waiter);
    }
    return !state_.quiet();
  }

  bool operator()(const Expire& event) {
    Waiter* waiter = findWaiter(event.ticket);
    if (waiter == nullptr) return false;
    waiter->request.impatient = true;
    state_.undecided.insert(event.ticket);
    state_.epoch++;
    return true;
  }

  bool operator()(const Release& event) {
    const auto found = state_.works.find(event.ticket);
    if (found == state_.works.end()) return false;
    const Work& work = found->second;
    if (Evictable* evictable = find(work.evictable)) noteEnd(*evictable, work, event.peak);
    if (work.borrowed && work.parent != 0) lendAgain(state_.works.at(work.parent));
    state_.endWork(event.ticket);
    state_.epoch++;
    state_.progress++;
    return !state_.quiet();
  }

  bool operator()(MemoryChanged& event) {
    if (heldByOthers(event.snapshot) != heldByOthers(state_.memory)) state_.progress++;
    state_.memory = std::move(event.snapshot);
    for (const Footprint& footprint : state_.memory.models) {
      Evictable* model = find(footprint.id);
      if (model == nullptr) continue;
      const bool leaves = model->phase == Phase::Evicting;
      model->footprint = footprint;
      model->footprint.asleep = footprint.asleep || leaves;
    }
    decide(state_, actions_);
    return false;
  }

  bool operator()(const Changed& /*event*/) {
    state_.epoch++;
    return true;
  }

  bool operator()(const QueueLimitChanged& event) {
    state_.queueLimit = event.waiters;
    return false;
  }

  bool operator()(const Granted& event) {
    if (const Waiter* waiter = findWaiter(event.ticket)) state_.removeWaiter(*waiter);
    return !state_.quiet();
  }

  bool operator()(const Refused& event) {
    Waiter* waiter = findWaiter(event.ticket);
    if (waiter == nullptr) return false;
    state_.endWork(event.ticket);
    state_.tries--;
    waiter->trying = false;
    waiter->lack = event.lack;
    waiter->lackedBeyond.reset();
    waiter->refusedIn = state_.progress;
    Request& request = waiter->request;
    if (request.becomesWork() || state_.ownBytesOf(request) == 0) request.spare = 0;
    if (request.wantsMemory() && !waiter->waited) state_.undecided.insert(event.ticket);
    if (request.kind != Kind::Use) state_.enqueue(*waiter);
    return true;
  }

  bool operator()(const Done& event) {
    Evictable* evictable = find(event.id);
    if (evictable == nullptr) return false;
    const Phase phase = std::exchange(evictable->phase, Phase::Loaded);
    if (phase == Phase::Loading) {
      state_.endWork(workOf(event.id));
      evictable->loadNeeds = 0;
      evictable->loadedBytes = event.bytes;
    }
    if (phase == Phase::Loading || phase == Phase::Restoring) {
      evictable->footprint.asleep = false;
      beginTurn(event.id, evictable->turn, phase == Phase::Restoring ? event.milliseconds : 0);
    }
    if (phase == Phase::Clearing) evictable->phase = Phase::Unloaded;
    if (phase == Phase::Unloading) clear(state_, event.id, actions_);
    return endMove(event.id, phase);
  }

  bool operator()(const Failed& event) {
    Evictable* evictable = find(event.id);
    if (evictable == nullptr) return false;
    const Phase phase = std::exchange(evictable->phase, Phase::Loaded);
    const bool forRoom = event.why == Failed::Why::NoRoom;
    if (phase == Phase::Evicting && event.why != Failed::Why::InUse) {
      evictable->failedUpTo = std::max(state_.newest, state_.memory.ticket);
      evictable->failedForRoom = forRoom;
    }
    if (phase == Phase::Loading) {
      // It has had what it was known to need, so those bytes must lie scattered.
      if (forRoom && state_.memory.segments && event.need <= evictable->loadNeeds)
        forWaiters(event.id, [&](Waiter& waiter) { waiter.refusedIn = state_.progress; });
      evictable->loadNeeds = evictable->waiting > 0 ? event.need : 0;
      clear(state_, event.id, actions_);
    }
    if (phase == Phase::Restoring && forRoom) {
      forWaiters(event.id, [&](Waiter& waiter) { waiter.triedIn = evictable->restoredIn; });
      finishRemoval(event.id, phase);
      return true;
    }
    if (phase != Phase::Evicting && !forRoom) {
      forWaiters(event.id, [&](Waiter& waiter) {
        if (waiter.request.isLease()) fail(state_, waiter, Failure::MoveFailed, actions_);
      });
    }
    return endMove(event.id, phase);
  }

  bool operator()(const Trimmed& event) {
    state_.trimming = false;
    if (!event.releasedAny) state_.trimFailedIn = state_.epoch;
    return true;
  }

  bool operator()(const Define& event) {
    Evictable& evictable = state_.evictables[event.id] = {event.definition};
    if (event.definition.store) evictable.phase = Phase::Loaded;
    state_.stores += event.definition.store ? 1 : 0;
    return false;
  }

  bool operator()(const Remove& event) {
    Evictable* evictable = find(event.id);
    if (evictable == nullptr || std::exchange(evictable->removed, true)) return false;
    forWaiters(event.id, [&](Waiter& waiter) { fail(state_, waiter, Failure::Closed, actions_); });
    for (auto& [ticket, waiter] : state_.waiters) {
      if (waiter.request.evictable == event.id) waiter.request.evictable = kNoEvictable;
    }
    state_.endWork(workOf(event.id));
    for (const Ticket ticket : evictable->leases) state_.works.at(ticket).evictable = kNoEvictable;
    evictable->leases.clear();
    evictable->blocked = 0;
    const Phase phase = evictable->phase;
    if (evictable->definition.store) {
      state_.stores--;
      forget(event.id);
    } else if (phase != Phase::Evicting && phase != Phase::Restoring && phase != Phase::Clearing) {
      finishRemoval(event.id, phase);
    }
    state_.epoch++;
    return !state_.quiet();
  }

  bool operator()(const Offer& event) {
    Evictable* store = find(event.id);
    if (store == nullptr) return false;
    store->footprint.present = event.idle;
    store->definition.priority = event.cost;
    if (event.changed) state_.useEpoch++;
    return !state_.quiet();
  }

  bool operator()(const OwnerGone& event) {
    const auto owned = [&](const auto& map, const auto& ownerOf) {
      std::vector<std::uint64_t> keys;
      for (const auto& [key, value] : map) {
        if (ownerOf(value) == event.owner) keys.push_back(key);
      }
      return keys;
    };
    for (const Ticket ticket :
         owned(state_.waiters, [](const Waiter& one) { return one.request.owner; })) {
      (*this)(Cancel{ticket});
    }
    for (const Ticket ticket : owned(state_.works, [](const Work& one) { return one.owner; })) {
      state_.endWork(ticket);
    }
    for (const auto id :
         owned(state_.evictables, [](const Evictable& one) { return one.definition.owner; })) {
      (*this)(Remove{static_cast<EvictableId>(id)});
    }
    state_.epoch++;
    return !state_.quiet();
  }

  bool operator()(const Timer& event) {
    Waiter* waiter = findWaiter(event.subject);
    Evictable* model = find(static_cast<EvictableId>(event.subject));
    if (event.kind == TimerKind::Patience && waiter != nullptr) {
      const bool inVain = waiter->patience == Countdown::Running &&
                          waiter->cause >= Cause::Buffers && waiter->margin <= waiter->marginThen;
      if (inVain) state_.overdueUpTo = std::max(state_.overdueUpTo, waiter->newestThen);
      waiter->patience = Countdown::Over;
    } else if (event.kind == TimerKind::GiveUp && waiter != nullptr) {
      waiter->giveUp = waiter->line ? Countdown::Off : Countdown::Over;
      waiter->triedIn = 0;
    } else if (event.kind == TimerKind::Probe && state_.probe != 0) {
      const Work& probe = state_.works.at(std::exchange(state_.probe, 0));
      if (Evictable* probed = find(probe.evictable))
        probed->peaksOf(probe.resident).add(event.peak);
    } else if (event.kind == TimerKind::Turn && model != nullptr && model->turn.open) {
      model->turn.open = model->turn.lingering = false;
      model->turn.upTo = state_.newest;
    } else if (event.kind == TimerKind::Linger && model != nullptr) {
      model->turn.lingering = false;
    } else if (event.kind == TimerKind::Poll) {
      state_.polling = false;
      state_.polled = true;
      state_.epoch++;
    }
    return !state_.quiet();
  }

 private:
  Evictable* find(EvictableId id) {
    const auto found = state_.evictables.find(id);
    return found != state_.evictables.end() ? &found->second : nullptr;
  }

  Waiter* findWaiter(Ticket ticket) {
    const auto found = state_.waiters.find(ticket);
    return found != state_.waiters.end() ? &found->second : nullptr;
  }

  /// Visits its leases, uses and commands. `visit` may end the waiter.
  template <class Visit>
  void forWaiters(EvictableId id, const Visit& visit) {
    for (auto next = state_.waiters.begin(); next != state_.waiters.end();) {
      Waiter& waiter = (next++)->second;
      if (waiter.request.evictable == id && waiter.request.kind >= Kind::Lease) visit(waiter);
    }
  }

  void noteEnd(Evictable& evictable, const Work& work, std::optional<Bytes> peak) {
    if (evictable.definition.store) state_.useEpoch++;
    if (peak) evictable.peaksOf(work.resident).add(*peak);
    if (work.hidden && state_.overLimit) state_.debtor = work.evictable;
    if (!work.streaming) return;
    evictable.streams++;
    if (!evictable.turn.open) return;
    evictable.turn.lingering = true;
    actions_.push_back(setTimer(TimerKind::Linger, work.evictable, kLingerMs));
  }

  /// The first that waits in the parent may now run on its budget.
  void lendAgain(const Work& parent) {
    if (parent.waiters.empty()) return;
    Waiter& waiter = state_.waiters.at(*parent.waiters.begin());
    Request& request = waiter.request;
    if (waiter.trying || !request.becomesWork() || state_.sizeOf(request) > request.parentBudget)
      return;
    request.spare = state_.sizeOf(request);
    state_.enqueue(waiter);
  }

  void beginTurn(EvictableId id, Turn& turn, double swapMs) {
    turn.upTo = state_.newest;
    const auto length = static_cast<Bytes>(std::floor(swapMs * (turn.streaming ? kStreamTurn : 1)));
    turn.open = length > 0;
    if (turn.open) actions_.push_back(setTimer(TimerKind::Turn, id, length));
  }

  bool endMove(EvictableId id, Phase ended) {
    state_.epoch++;
    state_.useEpoch++;
    finishRemoval(id, ended);
    return !state_.quiet();
  }

  /// A clear that began before the removal has left the model what a later load could use.
  void finishRemoval(EvictableId id, Phase ended) {
    Evictable& model = state_.evictables.at(id);
    if (!model.removed || model.phase == Phase::Clearing) return;
    if (ended == Phase::Clearing && model.cleared) return forget(id);
    model.cleared = true;
    clear(state_, id, actions_);
  }

  void forget(EvictableId id) {
    state_.evictables.erase(id);
    actions_.push_back({Type::Forget, 0, 0, id});
  }

  State& state_;
  Actions& actions_;
};

}  // namespace

void step(State& state, Event event, Actions& actions) {
  if (std::visit(Recorder(state, actions), event)) actions.push_back({Type::Look});
}

}  // namespace vrampool::scheduler
