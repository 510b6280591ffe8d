#include "admission/dispatcher.h"

#include "admission/refusals.h"
#include "transfer/background.h"

namespace vrampool {

Dispatcher::Dispatcher(Pool& pool, std::mutex& mutex, Roster& roster, ModelMover& mover)
    : pool_(pool),
      mutex_(mutex),
      roster_(roster),
      mover_(mover),
      turns_(mover, roster, slow_, pool.config().pageSize),
      standstill_(pool) {}

void Dispatcher::add(Waiter& waiter, OwnerId caller) {
  const Place& place = waiter.place;
  if (place.provider != kNoProvider) return;
  try {
    turns_.add(place);
    if (!place.errand) undecided_.push_back(place.ticket);
  } catch (...) {
    roster_.remove(waiter, Fate::Failed);
    throw;
  }
  // For the others that wait, its work no longer counts as running.
  if (place.apart != 0) lines_.recallAll();
  blocker_ = 0;  // Nothing announces that another process has freed memory.
  serve(caller);
}

void Dispatcher::expire(Waiter& waiter, OwnerId caller) {
  // The device may take any time over a try that is already running.
  if (slow_) return timeOut(waiter, caller);
  undecided_.push_back(waiter.place.ticket);
  waiter.demand.impatient = true;
  lines_.recall(waiter.place);
  blocker_ = 0;
  serve(caller);
}

void Dispatcher::unnest(Waiter& waiter) {
  Place ordinary = waiter.place;
  ordinary.within = waiter.demand.within = kNoBudget;
  if (!ordinary.errand) ordinary.apart = 0;
  roster_.move(waiter, ordinary);
  nestedBlockers_.erase(ordinary.ticket);
}

void Dispatcher::remove(const Waiter& waiter) noexcept {
  const Ticket ticket = waiter.place.ticket;
  const bool blocked = nestedBlockers_.erase(ticket) > 0 || ticket == blocker_;
  // Leases were set aside for its sake.
  if (turns_.remove(waiter.place) || (blocked && mover_.any())) lines_.recallAll();
  turns_.forgetOutlook();
  standstill_.remove(waiter);
}

void Dispatcher::noteRoom() noexcept {
  room_ = true;
  roster_.wakeWaiting();
}

void Dispatcher::serve(OwnerId caller) {
  if (standstill_.takeDeadline()) room_ = true;
  // Room that comes during a slow try calls for another, so the flag stays up until that has ended.
  if (slow_ ? room_.load() : room_.exchange(false)) {
    lines_.recallAll();
    blocker_ = 0;
  }
  advance(caller);
}

void Dispatcher::serveInBackground() noexcept {
  room_ = true;
  try {
    serve(kNoOwner);
  } catch (const std::exception&) {
    room_ = true;  // The clients' threads take over.
  }
  roster_.wakeWaiting();
}

void Dispatcher::awaitSlowTry(std::unique_lock<std::mutex>& lock, OwnerId client) {
  slowEnded_.wait(lock, [&] { return !slow_ || (client != kNoOwner && slow_->client != client); });
}

void Dispatcher::advance(OwnerId caller) {
  turns_.forgetOutlook();
  for (;;) {
    if (tryNext(caller)) continue;
    if (slow_) return;
    if (breakDeadlock(caller)) continue;
    if (undecided_.empty()) break;
    if (Waiter* waiter = roster_.find(undecided_.front())) decide(*waiter, caller);
    undecided_.pop_front();
  }
  if (Others* others = turns_.others()) others->wish(turns_.firstWish());
}

// This and the next three give false if there is nobody to try for now.
bool Dispatcher::tryNext(OwnerId caller) {
  Waiter* waiter = roster_.find(lines_.next());
  if (waiter == nullptr) return false;
  const bool nested = waiter->place.nested();
  const Waiter* inSlowTry = slow_ ? roster_.find(slow_->place.ticket) : nullptr;
  if (inSlowTry != nullptr && (waiter == inSlowTry || !nested)) return false;
  if (!nested && !nestedBlockers_.empty())
    return tryPasser(roster_.at(*nestedBlockers_.begin()), caller);
  if (waiter->place.ticket == blocker_) return tryPasser(*waiter, caller);
  return tryOne(*waiter, caller, false);
}

bool Dispatcher::tryPasser(const Waiter& blocker, OwnerId caller) {
  Waiter* lease = mover_.any() ? roster_.find(lines_.nextLease(blocker.place)) : nullptr;
  if (lease == nullptr) return false;
  if (turns_.mayPass(*lease, blocker)) return tryOne(*lease, caller, true);
  lines_.setAside(lease->place);
  return true;
}

bool Dispatcher::tryOne(Waiter& waiter, OwnerId caller, bool passing) {
  const Demand& demand = waiter.demand;
  try {
    pool_.watchForRoom();
    standstill_.noteStuckElsewhere(turns_.lookElsewhere(waiter).anyStuck);
    const std::optional<Prospect> prospect = demand.isErrand()  ? turns_.runErrand(waiter)
                                             : demand.isLease() ? turns_.prepareLease(waiter)
                                                                : std::nullopt;
    if (prospect) {
      keepWaiting(waiter, *prospect, caller);
    } else if (demand.isErrand()) {
      roster_.end(waiter, Fate::Failed, {}, caller);
    } else {
      return tryGrant(waiter, caller, passing);
    }
  } catch (const std::exception&) {
    roster_.end(waiter, Fate::Failed, failureOf(std::current_exception()), caller);
  }
  return true;
}

bool Dispatcher::tryGrant(Waiter& waiter, OwnerId caller, bool passing) {
  // Unless it is in work of its own, which may be one that only measures.
  Demand& demand = waiter.demand;
  const bool mayPassStuck =
      demand.want == Want::Buffers && demand.within == kNoBudget && !waiter.stuck;
  if (mayPassStuck) demand.within = standstill_.budgetForPassers(demand.tag);
  Outcome outcome;
  const bool overtakes = turns_.wouldOvertake(waiter);
  Verdict verdict = overtakes ? Verdict::NoRoom : tryInPool(waiter, Blocking::Never, outcome);
  // One that will not wait still gets the other members' cache, as an allocation does.
  if (verdict == Verdict::NoRoom && demand.impatient && !overtakes && turns_.elsewhere().held > 0) {
    verdict = Verdict::WouldBlock;
  }
  if (verdict == Verdict::WouldBlock && !slow_) {
    Waiter copy = waiter;
    runInBackground([this, passing] { runSlowTry(passing); });
    slow_ = std::move(copy);
  }
  if (mayPassStuck) demand.within = kNoBudget;
  if (verdict != Verdict::WouldBlock) apply(verdict, waiter, std::move(outcome), caller, passing);
  return verdict != Verdict::WouldBlock;
}

// Touches nothing that the mutex guards.
Dispatcher::Verdict Dispatcher::tryInPool(const Waiter& waiter, Blocking blocking,
                                          Outcome& outcome) {
  try {
    if (tryToGrant(pool_, waiter.demand, waiter.client, blocking, outcome)) return Verdict::Ended;

    // A limit may have been lowered since the request came.
    const BudgetRequest request = waiter.demand.asRequest(waiter.client);
    pool_.requireCouldFit(request);
    const Obstacle obstacle = pool_.obstacleTo(request);
    if (obstacle == Obstacle::OwnLimit) return Verdict::OwnLimit;
    if (obstacle == Obstacle::OwnBuffers) return Verdict::OwnBuffers;
    if (obstacle == Obstacle::Occupants || room_) return Verdict::NoRoom;
    // Refused by an empty pool: no free will ever come, so waiting would only block the line.
    throw pool_.explainShortage(request);
  } catch (const WouldBlock&) {
    return Verdict::WouldBlock;
  } catch (const std::exception&) {
    outcome.error = std::current_exception();
    return Verdict::Ended;
  }
}

void Dispatcher::runSlowTry(bool passing) noexcept {
  std::unique_lock lock(mutex_);
  if (!slow_) return;
  const Waiter& copy = *slow_;
  lock.unlock();
  Outcome outcome;
  pool_.watchForRoom();
  const Verdict verdict = tryInPool(copy, Blocking::Allowed, outcome);
  lock.lock();

  Waiter* waiter = roster_.find(copy.place.ticket);
  if (waiter == nullptr) giveBack(pool_, outcome);
  // Its model could not leave meanwhile.
  if (waiter == nullptr && copy.demand.isLease()) room_ = true;
  slow_.reset();
  slowEnded_.notify_all();
  try {
    turns_.forgetOutlook();
    const Elsewhere before = turns_.elsewhere();
    if (waiter != nullptr && !(turns_.lookElsewhere(*waiter) == before)) room_ = true;
    if (waiter != nullptr) apply(verdict, *waiter, std::move(outcome), kNoOwner, passing);
    // Before any recall, or a stream of frees could put off the decisions for ever.
    advance(kNoOwner);
  } catch (const std::exception&) {
    room_ = true;  // The clients' threads take over.
  }
  roster_.wakeWaiting();
}

void Dispatcher::apply(Verdict verdict, Waiter& waiter, Outcome outcome, OwnerId caller,
                       bool passing) {
  if (verdict == Verdict::Ended) {
    standstill_.noteGrant(waiter);
    const Fate admitted = waiter.waited ? Fate::AdmittedAfterWait : Fate::Admitted;
    const Fate fate = outcome.error ? Fate::Failed : admitted;
    return roster_.end(waiter, fate, std::move(outcome), caller);
  }
  const Prospect prospect = prospectOf(waiter, verdict, passing);
  if (waiter.demand.isLease() && turns_.endTurn(waiter.place, prospect)) noteRoom();
  keepWaiting(waiter, prospect, caller, verdict != Verdict::NoRoom);
}

Prospect Dispatcher::prospectOf(Waiter& waiter, Verdict verdict, bool passing) {
  if (verdict == Verdict::OwnBuffers) return Prospect::Hopeless;
  if (verdict == Verdict::OwnLimit || passing) {
    const bool hopeless = waiter.holdsUpWork() && turns_.outlook(waiter.place).running == 0;
    return hopeless ? Prospect::Hopeless : Prospect::Elsewhere;
  }
  // An outlook asks the device, so it is left out where it could change nothing.
  const bool matters = waiter.holdsUpWork() || mover_.any() || turns_.others() != nullptr ||
                       (!waiter.place.nested() && overdue(waiter));
  if (!matters) return Prospect::Coming;
  return turns_.makeRoom(waiter, waiter.need.emplace(waiter.demand.totalBytes()));
}

void Dispatcher::keepWaiting(Waiter& waiter, Prospect prospect, OwnerId caller, bool byOwnLimit) {
  const Place place = waiter.place;
  const Demand& demand = waiter.demand;
  waiter.prospect = prospect;
  const bool inLine = !place.nested() && prospect != Prospect::Elsewhere;
  const bool stuck = inLine && overdue(waiter) && prospect >= Prospect::Hopeless;
  const bool impossible = prospect == Prospect::Impossible;
  if (demand.isLease() && (stuck || impossible) && turns_.forgetNeeds(waiter)) return;  // Next try.
  if (demand.isLease() && (impossible || (stuck && (demand.retrying || turns_.ranOut(place))))) {
    Outcome outcome = noRoomForModel(pool_, waiter);
    turns_.giveUp(place, outcome.error);
    return roster_.end(waiter, Fate::Failed, std::move(outcome), caller);
  }

  if (waiter.holdsUpWork() && prospect == Prospect::Coming) {
    nestedBlockers_.insert(place.ticket);
  } else {
    nestedBlockers_.erase(place.ticket);
  }
  // Those of one size fit together, so they share a line. One that its own limit will soon admit
  // goes back to the front of the line that passed it.
  Place moved = place;
  if (stuck) standstill_.markStuck(waiter);
  if (!place.nested() && (stuck || (byOwnLimit && !inLine))) moved.apart = stuck ? ~place.bytes : 0;
  if (moved.apart != place.apart) {
    roster_.move(waiter, moved);
  } else if (inLine && !stuck && !byOwnLimit) {
    blocker_ = place.ticket;
  } else {
    lines_.setAside(place);
  }
}

// If all work that waits does so in vain, the youngest gives way.
bool Dispatcher::breakDeadlock(OwnerId caller) {
  Waiter* youngest = nullptr;
  for (const Ticket ticket : roster_.holdingUp()) {
    Waiter* waiter = roster_.find(ticket);
    if (waiter->prospect < Prospect::Hopeless) return false;
    const bool waitsOn =
        waiter->demand.want == Want::Buffers && waiter->prospect == Prospect::Hopeless;
    if (!waitsOn) youngest = waiter;
  }
  if (youngest == nullptr) return false;
  if (youngest->learned && youngest->demand.totalBytes() > 0) {
    // This lease may need less than the model's largest.
    youngest->learned = false;
    youngest->demand.sizes.clear();
  } else {
    if (youngest->demand.want == Want::Buffers)
      pool_.noteWanted(youngest->demand.within, youngest->place.bytes);
    roster_.end(*youngest, Fate::Failed, deadlocked(pool_, *youngest), caller);
  }
  lines_.recallAll();
  return true;
}

// The request cannot be granted now.
void Dispatcher::decide(Waiter& waiter, OwnerId caller) {
  if (!roster_.letWait(waiter, waiter.demand.isLease() && turns_.comesFor(waiter.place))) {
    roster_.end(waiter, Fate::Rejected, queueFull(waiter, roster_.stats().limit), caller);
  } else if (waiter.demand.impatient) {
    timeOut(waiter, caller);
  }
}

void Dispatcher::timeOut(Waiter& waiter, OwnerId caller) {
  const Lines::Ahead ahead = lines_.aheadOf(waiter.place);
  Outcome outcome = timedOut(pool_, roster_.at(ahead.first), ahead.count);
  const Fate fate = outcome.timedOut ? Fate::TimedOut : Fate::Failed;
  roster_.end(waiter, fate, std::move(outcome), caller);
}

}  // namespace vrampool
