#include "runtime/driver.h"

#include "runtime/refusals.h"
#include "transfer/background.h"

namespace vrampool {
namespace {

using scheduler::Action;
using scheduler::Failure;
using scheduler::TimerKind;
using Type = Action::Type;

/// A pool's own changes reach its slot this much later, so that many take one round.
constexpr std::chrono::milliseconds kListingDelay{50};
/// Frees that change nothing take at most one round in this time.
constexpr std::chrono::milliseconds kRest{1};

}  // namespace

Driver::Driver(Pool& pool, std::shared_ptr<group::Member> member, WarningSink warn)
    : mover(pool, clients, [this](scheduler::Event event) { tell(std::move(event)); }),
      pool_(pool),
      member_(std::move(member)),
      warn_(std::move(warn)),
      agent_(member_ ? member_->futex() : ownFutex_, member_ ? "vrampool-group" : "vrampool-timer",
             [this] { return round(); }) {
  state_.memory.grouped = agentWatches_ = member_ != nullptr;
  if (member_) {
    pool_.join(member_);
    for (const std::string& warning : member_->warnings()) warn_(warning);
  }
  pool_.addListener(this);
  try {
    if (member_) agent_.start();
  } catch (...) {
    pool_.removeListener(this);
    throw;
  }
}

Driver::~Driver() {
  agent_.stop();
  Guard guard(mutex);
  changed_.wait(guard, [this] { return jobs_ == 0; });
  pool_.removeListener(this);
}

void Driver::stamp(scheduler::Request& request) {
  counters_.stamp(request, member_ ? member_->index() : 0);
}

void Driver::submit(const scheduler::Request& request) {
  tell(scheduler::Submit{request, member_ && member_->contended()});
}

// A blocked thread may miss the notification, since the mutex is not held. The agent repeats it.
void Driver::onRoom() noexcept {
  room_ = true;
  clients.wakeWaiting();
  if (agentWatches_) agent_.wake();
}

void Driver::run(OwnerId caller) noexcept {
  clients.setCaller(caller);
  looked_ = false;
  try {
    if (!timers_.empty()) fireTimers();
    drain();
    const bool watches = member_ || state_.overLimit || !blocked.empty();
    if (watches && !agentWatches_.exchange(true)) agent_.start(), agent_.wake();
    if (!watches) agentWatches_.store(false, std::memory_order_relaxed);
  } catch (const std::exception&) {
    // The host is out of memory or threads. The next call goes on from here.
    room_ = true;
    clients.wakeWaiting();
  }
  clients.setCaller(kNoOwner);
  if (!blocked.empty()) changed_.notify_all();
}

void Driver::drain() {
  for (;;) {
    while (performed_ < actions_.size()) perform(Action(actions_[performed_++]));
    actions_.clear();
    performed_ = 0;
    // Other members count on a row that is up to date for as long as any of them waits.
    const bool owesRow = member_ && !looked_ && (member_->isAsked() || member_->contended());
    if (owesRow || room_.load(std::memory_order_relaxed)) {
      const bool changed = room_.exchange(false) || (owesRow && member_->isAsked());
      if (changed && (owesRow || !state_.quiet())) tell(scheduler::Changed{});
      actions_.clear();
      // One look is enough for frees that keep coming. The next run has the rest.
      if (looked_ && !mustLook_ && changed) return onRoom();
      mustLook_ = mustLook_ || owesRow || !state_.quiet();
    }
    if (!mustLook_) return;
    try {
      tell(scheduler::MemoryChanged{snapshot()});
    } catch (const Error&) {
      failAll(std::current_exception());
      actions_.clear();
    }
    mustLook_ = false;
    looked_ = true;
  }
}

scheduler::Snapshot Driver::snapshot() {
  scheduler::Snapshot snapshot;
  if (member_) member_->beginRow();
  snapshot.ticket = counters_.tickets;
  snapshot.tick = counters_.ticks;
  snapshot.models.reserve(state_.evictables.size());
  Models(pool_).snapshot(snapshot);
  if (!member_) return snapshot;
  snapshot.grouped = true;
  snapshot.member = member_->index();
  snapshot.peers.reserve(state_.memory.peers.size());
  member_->readPeers(snapshot.peers);
  return snapshot;
}

void Driver::perform(const Action& action) {
  switch (action.type) {
    case Type::Look:
      mustLook_ = true;
      return;
    case Type::Grant:
      return grant(action);
    case Type::Fail:
      return fail(action);
    case Type::Forget:
      return mover.forget(action.id);
    case Type::Trim: {
      const auto released = std::make_shared<bool>();
      return start(
          Job{[=] { *released = pool_.trimTo(static_cast<Size>(action.bytes)); },
              [=](const std::exception_ptr& /*failure*/) { tell(scheduler::Trimmed{*released}); }});
    }
    case Type::Repay: {
      scheduler::Request request{Kind::Room};
      request.reach = scheduler::Reach::Idle;
      stamp(request);
      return submit(request);
    }
    case Type::ResetTally:
      return resetTallies();
    case Type::Publish:
      return member_->publish(state_.row);
    case Type::Ask:
      return member_->ask(action.ticket);
    case Type::SetTimer:
      return setTimer(action);
    default:
      return move(action);
  }
}

// Grants.

void Driver::grant(const Action& action) {
  const Ticket ticket = action.ticket;
  if (const auto waiting = blocked.find(ticket); waiting != blocked.end()) {
    waiting->second.granted = true;
    return;
  }
  Clients::Open* open = clients.find(ticket);
  if (open == nullptr) return tell(scheduler::Granted{ticket});
  open->waited = action.waited;
  Submission& submission = open->submission;
  const scheduler::Request& request = submission.request;
  if (request.kind == Kind::Use && !request.ready) {
    Outcome outcome{ticket};
    outcome.notice = {Notice::Type::Try, request.evictable};
    return clients.tell(request.owner, std::move(outcome));
  }
  if (request.kind >= Kind::Use) return endGrant(ticket, true, {});

  const auto bytes = static_cast<Size>(action.bytes);
  const BudgetId within = submission.within;
  Outcome outcome;
  bool fits = false;
  try {
    if (action.tally && within == kNoBudget) submission.within = tallyOf(request.tag);
    if (state_.passed + state_.stores == 0 && !action.tally && request.kind == Kind::Buffers)
      resetTallies();
    fits = tryToGrant(pool_, submission, bytes, Blocking::Never, outcome);
  } catch (const WouldBlock&) {
    const auto slow = std::make_shared<std::pair<bool, Outcome>>();
    const OwnerId owner = request.owner;
    const auto run = [this, slow, bytes, copy = submission] {
      pool_.watchForRoom();
      slow->first = tryToGrant(pool_, copy, bytes, Blocking::Allowed, slow->second);
    };
    const auto finish = [this, slow, ticket, owner](const std::exception_ptr& failure) {
      granting_.erase(granting_.find(owner));
      slow->second.error = failure;
      endGrant(ticket, slow->first, std::move(slow->second));
    };
    submission.within = within;
    granting_.insert(owner);
    return start(Job{run, finish});
  } catch (const std::exception&) {
    outcome.error = std::current_exception();
  }
  submission.within = within;
  // Until the first look nothing announces frees, so one may have come since the try.
  if (!fits && !looked_) room_ = true;
  endGrant(ticket, fits, std::move(outcome));
}

void Driver::endGrant(Ticket ticket, bool fits, Outcome outcome) {
  const Clients::Open* open = clients.find(ticket);
  if (open == nullptr) return giveBack(pool_, outcome);
  if (outcome.error) return cancel(ticket, Fate::Failed, std::move(outcome));
  if (!fits) return tell(scheduler::Refused{ticket});
  if (ticket == state_.probe) probeBudget_ = outcome.budget;
  counters_.grants++;
  clients.end(ticket, open->waited ? Fate::AdmittedAfterWait : Fate::Admitted, std::move(outcome));
  tell(scheduler::Granted{ticket});
}

BudgetId Driver::tallyOf(TagId tag) {
  BudgetId& tally = tallies_[tag];
  if (tally == kNoBudget)
    tally = pool_.tryOpenBudget({0, tag, kNoOwner, kNoBudget, BudgetKind::Tally});
  return tally;
}

void Driver::resetTallies() noexcept {
  for (const auto& [tag, tally] : tallies_) pool_.releaseBudget(tally);
  tallies_.clear();
}

// Failures.

void Driver::cancel(Ticket ticket, Fate fate, Outcome outcome) {
  clients.end(ticket, fate, std::move(outcome));
  tell(scheduler::Cancel{ticket});
}

Outcome Driver::timeoutOf(Ticket ticket, Cause cause, scheduler::Bytes loadNeeds) {
  const auto& open = clients.open();
  const auto own = open.find(ticket);
  const auto front = state_.front != 0 && state_.front < ticket ? open.find(state_.front) : own;
  const auto first = front != open.end() ? front : own;
  const auto waiter = state_.waiters.find(first->first);
  Outcome outcome;
  outcome.timedOut = true;
  outcome.cause = first != own && waiter != state_.waiters.end() ? waiter->second.cause : cause;
  const bool wholeLine = first == open.begin() && std::next(own) == open.end();
  outcome.waitersAhead = wholeLine ? open.size() - 1 : std::distance(first, own);
  outcome.error = shortageOf(pool_, first->second.submission, outcome.cause, state_,
                             first == own ? loadNeeds : 0);
  return outcome;
}

void Driver::fail(const Action& action) {
  const Ticket ticket = action.ticket;
  if (const auto waiting = blocked.find(ticket); waiting != blocked.end()) {
    waiting->second.granted = false;
    return;
  }
  const Clients::Open* open = clients.find(ticket);
  if (open == nullptr) return;
  if (action.failure == Failure::TimedOut)
    return clients.end(ticket, Fate::TimedOut, timeoutOf(ticket, action.cause, action.bytes));
  const Submission& submission = open->submission;
  Outcome outcome;
  if (action.failure == Failure::MoveFailed) outcome.error = mover.errorOf(action.id);
  if (!outcome.error) outcome.error = errorOf(pool_, submission, action, state_.queueLimit);
  // A load that ends with this error is repeated once it can have these buffers too.
  const bool forRoom = action.failure == Failure::NoRoom || action.failure == Failure::Deadlock;
  if (forRoom && submission.request.kind == Kind::Buffers)
    pool_.noteWanted(submission.within, submission.totalBytes());
  clients.end(ticket, action.failure == Failure::QueueFull ? Fate::Rejected : Fate::Failed,
              std::move(outcome));
}

void Driver::failAll(const std::exception_ptr& error) {
  while (!clients.open().empty()) {
    cancel(clients.open().begin()->first, Fate::Failed, {0, {}, kNoBudget, error});
  }
  for (auto& [ticket, waiting] : blocked) waiting.granted = false;
}

// Moves.

void Driver::move(const Action& action) {
  const scheduler::Definition& definition = state_.evictables.at(action.id).definition;
  if (definition.store) {
    Outcome outcome;
    outcome.notice = {Notice::Type::Evict, action.id, static_cast<double>(action.bytes)};
    return clients.tell(definition.owner, std::move(outcome));
  }
  try {
    if (action.type == Type::Unload) return mover.unload(action);
    if (action.type == Type::Load) return start(mover.load(action));
    if (action.type == Type::Restore) return start(mover.restore(action));
    if (action.type == Type::Clear) return start(mover.clear(action.id));
    // The allocating thread may be in a runtime's call, beside which no other thread may fence.
    const auto waiting = blocked.find(action.ticket);
    if (waiting == blocked.end()) return start(mover.evict(action, true));
    if (std::optional<Job> job = mover.evict(action, waiting->second.mayFence)) {
      waiting->second.jobs.push_back(std::move(*job));
    }
  } catch (const Error&) {
    tell(scheduler::Failed{action.id});  // The pool has closed.
  }
}

void Driver::start(std::optional<Job> job) {
  if (!job) return;
  try {
    runInBackground([this, job = *job] {
      Guard guard(mutex);
      runJob(guard, job);
      run();
      jobs_--;
      changed_.notify_all();
    });
    jobs_++;
  } catch (const std::exception&) {
    if (job->abandon) job->abandon();
    job->finish(std::current_exception());
  }
}

void Driver::runJob(Guard& guard, const Job& job) noexcept {
  std::exception_ptr failure;
  guard.unlock();
  try {
    job.run();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  guard.lock();
  try {
    job.finish(failure);
  } catch (const std::exception&) {
    room_ = true;  // A notice is lost for want of host memory. The scheduler was told first.
  }
}

void Driver::awaitGrantsFor(Guard& guard, OwnerId client) {
  changed_.wait(guard, [&] { return granting_.count(client) == 0; });
}

// Statistics.

std::map<ModelId, ModelCounts> Driver::modelCounts() const {
  std::map<ModelId, ModelCounts> counts = mover.counts();
  for (auto& [id, model] : counts) {
    model.budgetBytes = static_cast<Size>(state_.evictables.at(id).peaksOf(false).largest());
  }
  return counts;
}

QueueStats Driver::stats() const {
  QueueStats stats = clients.stats();
  stats.limit = state_.queueLimit;
  if (stats.depth == 0 || state_.waiters.empty()) return stats;
  const auto front = state_.waiters.find(state_.front);
  const scheduler::Waiter& first =
      (front != state_.waiters.end() ? front : state_.waiters.begin())->second;
  stats.waitingFor = first.trying || first.cause == Cause::None ? Cause::Transfer : first.cause;
  return stats;
}

group::Listing Driver::listing() const {
  const QueueStats queue = stats();
  group::Listing listing{Models(pool_).stats(), {}, queue.depth, queue.waitingFor};
  for (const auto& [id, counts] : modelCounts()) {
    listing.uses[id] = {counts.pinned, counts.budgetBytes, counts.wakes.count,
                        counts.sleeps.totalMs + counts.wakes.totalMs};
  }
  return listing;
}

// Time.

void Driver::setTimer(const Action& action) {
  const Clock::time_point due = Clock::now() + std::chrono::milliseconds(action.bytes);
  timers_[{action.timer, action.ticket}] = due;
  if (agentWakes_ && *agentWakes_ <= due) return;
  agentWakes_ = due;
  agent_.start();
  agent_.wake();
}

std::optional<Clock::time_point> Driver::nextTimer() const {
  std::optional<Clock::time_point> next;
  for (const auto& [key, due] : timers_) next = std::min(next.value_or(due), due);
  return next;
}

void Driver::fireTimers() {
  const Clock::time_point now = Clock::now();
  if (agentWakes_ && now < *agentWakes_) return;
  for (auto next = timers_.begin(); next != timers_.end();) {
    const auto timer = next++;
    if (timer->second > now) continue;
    const auto [kind, subject] = timers_.extract(timer).key();
    if (kind == TimerKind::Poll && member_) member_->lookForDeaths(false);
    const Size peak =
        kind == TimerKind::Probe && !pool_.closed() ? pool_.budgetFigures(probeBudget_).peak : 0;
    tell(scheduler::Timer{kind, subject, static_cast<scheduler::Bytes>(peak)});
  }
}

void Driver::await(Guard& guard, Clock::time_point deadline) {
  if (!room_) changed_.wait_until(guard, std::min(deadline, nextTimer().value_or(deadline)));
}

std::optional<Clock::time_point> Driver::round() noexcept {
  Guard guard(mutex);
  const bool onlyFrees = room_ && !(member_ && member_->isAsked());
  const scheduler::Row before = state_.row;
  if (member_ && member_->hasChanged() && !listDue_) listDue_ = Clock::now() + kListingDelay;
  if (member_ && (member_->listIsWanted() || (listDue_ && Clock::now() >= *listDue_))) {
    listDue_.reset();
    mustLook_ = true;
    try {
      member_->list([this] { return listing(); });
      for (const std::string& warning : member_->warnings()) warn_(warning);
    } catch (const std::exception&) {
      mustLook_ = false;  // The pool has closed, or the next change lists them.
    }
  }
  run();
  agentWakes_ = nextTimer();
  const std::optional<Clock::time_point> next =
      listDue_ ? std::min(*listDue_, agentWakes_.value_or(*listDue_)) : agentWakes_;
  const bool inVain = onlyFrees && looked_ && before.holdings.used == state_.row.holdings.used;
  guard.unlock();
  if (inVain) std::this_thread::sleep_for(kRest);
  return next;
}

}  // namespace vrampool
