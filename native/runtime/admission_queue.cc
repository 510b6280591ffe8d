#include "runtime/admission_queue.h"

#include <thread>

namespace vrampool {
namespace {

using scheduler::Bytes;
using Guard = Driver::Guard;

/// The longest that an allocation or a reserve waits for other threads and members.
constexpr std::chrono::seconds kLongestCall{10};
/// A call whose room the figures keep promising in vain is refused after this many tries.
constexpr int kMostUnaidedTries = 16;
constexpr std::chrono::milliseconds kPauseAfterDeath{20};

}  // namespace

AdmissionQueue::AdmissionQueue(Pool& pool, std::shared_ptr<group::Member> member, WarningSink warn)
    : pool_(pool),
      driver_(
          pool, std::move(member), warn ? std::move(warn) : [](const std::string&) {}) {
  pool_.setReclaimer(this);
}

AdmissionQueue::~AdmissionQueue() { pool_.setReclaimer(nullptr); }

void AdmissionQueue::step(scheduler::Event event) {
  const Guard guard(driver_.mutex);
  driver_.tell(std::move(event));
  driver_.run();
}

void AdmissionQueue::join(OwnerId client, Clients::Wake wake) {
  const Guard guard(driver_.mutex);
  driver_.clients.join(client, std::move(wake));
}

void AdmissionQueue::leave(OwnerId client) noexcept {
  Guard guard(driver_.mutex);
  driver_.clients.leave(client);
  driver_.mover.closeAllOf(client);
  try {
    driver_.tell(scheduler::OwnerGone{client});
  } catch (const std::bad_alloc&) {
    // Its requests end as they are granted to nobody.
  }
  driver_.run();
  // Nothing may be granted in the owner's name once it has been released.
  driver_.awaitGrantsFor(guard, client);
}

// Requests.

void AdmissionQueue::describeParent(Submission& submission) const {
  scheduler::Request& request = submission.request;
  const BudgetFigures work = pool_.budgetFigures(submission.within);
  request.parentHolds = static_cast<Bytes>(work.held);
  if (request.kind > Kind::Lease) return;
  if (request.tag == kNoTag) request.tag = work.tag;
  const scheduler::State& state = driver_.state();
  if (!request.isLease()) {
    request.resident = work.resident;
    // A store's use stands between the request and the work whose budget it draws on.
    if (state.works.count(request.parent) != 0 && state.holds(request.parent, work.model))
      request.evictable = work.model;
  } else if (state.works.count(request.parent) != 0 &&
             state.holds(request.parent, request.evictable)) {
    request.spare = request.parentBudget = scheduler::kUnbounded;
    return;
  } else if (request.resident || work.resident) {
    return;
  }
  request.parentBudget = static_cast<Bytes>(work.size);
  request.spare = static_cast<Bytes>(work.spare);
}

Ticket AdmissionQueue::submit(OwnerId client, Submission submission) {
  scheduler::Request& request = submission.request;
  const Size bytes = submission.totalBytes();
  request.owner = client;
  const bool exact = request.sizing == scheduler::Sizing::Exact;
  if (request.kind <= Kind::Lease && exact) pool_.requireCouldFit(submission.budgetOf(bytes));
  request.bytes = static_cast<Bytes>(std::min(bytes, 2 * kMaxLimit));

  const Guard guard(driver_.mutex);
  if (submission.within != kNoBudget) describeParent(submission);
  if (request.kind == Kind::Room && bytes > 0) {
    const scheduler::Snapshot now = driver_.snapshot();
    Bytes limit = now.limit;
    for (const scheduler::Peer& peer : now.peers) limit -= peer.held;
    request.bytes += std::min(limit, now.obtainable) - now.used;
  }
  driver_.stamp(request);
  const scheduler::Request stamped = request;
  driver_.clients.add(std::move(submission));
  try {
    driver_.submit(stamped);
  } catch (...) {
    driver_.clients.remove(stamped.ticket, Fate::Failed);
    driver_.tell(scheduler::Cancel{stamped.ticket});
    throw;
  }
  const bool behindOthers = driver_.clients.open().size() > 1;
  if (behindOthers && stamped.impatient) driver_.clients.notePeak();
  driver_.run(client);
  driver_.clients.notePeak();
  return stamped.ticket;
}

void AdmissionQueue::expire(OwnerId client, Ticket ticket) {
  const Guard guard(driver_.mutex);
  if (driver_.clients.find(ticket) == nullptr) return;
  driver_.tell(scheduler::Expire{ticket});
  driver_.run(client);
  // The device may take any time over a transfer. Only a store's copies are never cut short.
  const Clients::Open* open = driver_.clients.find(ticket);
  if (open == nullptr || open->submission.request.kind == Kind::Use) return;
  const Cause cause = driver_.state().waiters.at(ticket).cause;
  driver_.cancel(ticket, Fate::TimedOut, driver_.timeoutOf(ticket, cause));
  driver_.run(client);
}

bool AdmissionQueue::withdraw(OwnerId client, Ticket ticket, Fate fate) {
  const Guard guard(driver_.mutex);
  const Clients::Open* open = driver_.clients.find(ticket);
  if (open == nullptr || open->submission.request.owner != client) return false;
  driver_.clients.remove(ticket, fate);
  // Nobody is served before collect(), so that several can be withdrawn as one.
  driver_.tell(scheduler::Cancel{ticket});
  return true;
}

std::vector<Outcome> AdmissionQueue::collect(OwnerId client) {
  const Guard guard(driver_.mutex);
  driver_.run(client);
  std::vector<Outcome> outcomes = driver_.clients.collect(client);
  // Another thread may have made the grant, but this one will run the work.
  for (const Outcome& outcome : outcomes) {
    if (outcome.budget != kNoBudget) pool_.claimBudget(outcome.budget);
  }
  return outcomes;
}

BudgetId AdmissionQueue::collectAlone(OwnerId client, Ticket ticket) {
  const Guard guard(driver_.mutex);
  const BudgetId budget = driver_.clients.collectAlone(client, ticket);
  if (budget != kNoBudget) pool_.claimBudget(budget);
  return budget;
}

void AdmissionQueue::release(Ticket work, BudgetId budget, bool teaches) {
  const Guard guard(driver_.mutex);
  const auto peak = static_cast<Bytes>(pool_.releaseBudget(budget));
  driver_.tell(scheduler::Release{work, teaches ? std::optional(peak) : std::nullopt});
  driver_.run();
}

// Models and stores.

ModelId AdmissionQueue::defineModel(const std::string& name, Size limit,
                                    const scheduler::Definition& definition,
                                    const std::string& copyOf) {
  const Guard guard(driver_.mutex);
  const ModelId id = driver_.mover.define(name, copyOf, limit, definition);
  try {
    driver_.tell(scheduler::Define{id, definition});
  } catch (...) {
    driver_.mover.close(id);
    driver_.mover.forget(id);
    throw;
  }
  return id;
}

void AdmissionQueue::endLoad(OwnerId client, ModelId model, bool loaded) {
  const Guard guard(driver_.mutex);
  driver_.mover.endLoad(model, loaded);
  driver_.run(client);
}

void AdmissionQueue::endUnload(OwnerId client, ModelId model) {
  const Guard guard(driver_.mutex);
  driver_.mover.endUnload(model);
  driver_.run(client);
}

void AdmissionQueue::close(EvictableId id) {
  const Guard guard(driver_.mutex);
  driver_.mover.close(id);
  driver_.tell(scheduler::Remove{id});
  driver_.run();
}

std::map<ModelId, ModelCounts> AdmissionQueue::modelCounts() {
  const Guard guard(driver_.mutex);
  return driver_.modelCounts();
}

EvictableId AdmissionQueue::defineStore(OwnerId client) {
  const Guard guard(driver_.mutex);
  EvictableId id = kMaxModels + 1;
  while (id != scheduler::kNoEvictable && driver_.state().evictables.count(id) != 0) id++;
  if (id == scheduler::kNoEvictable) {
    throw Error(ErrorCode::InvalidArgument,
                "The pool has too many tiered stores. Close those that are no longer needed.");
  }
  driver_.tell(scheduler::Define{id, {client, true}});
  return id;
}

void AdmissionQueue::offer(const scheduler::Offer& offer) { step(offer); }

void AdmissionQueue::endEviction(EvictableId store, bool freedAny) {
  step(freedAny ? scheduler::Event(scheduler::Done{store}) : scheduler::Failed{store});
}

bool AdmissionQueue::endTry(OwnerId client, Ticket ticket, std::optional<Size> lack) {
  const Guard guard(driver_.mutex);
  const Clients::Open* open = driver_.clients.find(ticket);
  if (open == nullptr) return false;
  if (lack) {
    driver_.tell(scheduler::Refused{ticket, static_cast<Bytes>(*lack)});
  } else {
    driver_.clients.remove(ticket, open->waited ? Fate::AdmittedAfterWait : Fate::Admitted);
    driver_.tell(scheduler::Granted{ticket});
  }
  driver_.run(client);
  return true;
}

// Calls that are blocked in the pool.

Ticket AdmissionQueue::submitBlocked(const Shortfall& shortfall) {
  using For = Shortfall::For;
  using scheduler::Reach;
  scheduler::Request request{shortfall.purpose == For::Reserve ? Kind::Reserve : Kind::Miss,
                             static_cast<Bytes>(shortfall.bytes)};
  request.reach = shortfall.purpose == For::Try          ? Reach::Cache
                  : shortfall.purpose == For::Allocation ? Reach::Idle
                                                         : Reach::All;
  if (group::Member* member = driver_.member()) member->lookForDeaths(false);
  driver_.stamp(request);
  driver_.blocked[request.ticket].mayFence = shortfall.mayFence;
  driver_.submit(request);
  return request.ticket;
}

bool AdmissionQueue::awaitBlocked(Guard& guard, Tries& tries) {
  Driver::Blocked& waiting = driver_.blocked.at(tries.ticket);
  tries.unaided++;
  for (driver_.run(); !waiting.jobs.empty() || !waiting.granted; driver_.run()) {
    tries.unaided = 0;
    if (!waiting.jobs.empty()) {
      const Job job = std::move(waiting.jobs.front());
      waiting.jobs.pop_front();
      driver_.runJob(guard, job);
      tries.deadline = Clock::now() + kLongestCall;
    } else if (Clock::now() < tries.deadline) {
      driver_.await(guard, tries.deadline);
    } else {
      return false;
    }
  }
  return *std::exchange(waiting.granted, std::nullopt) && tries.unaided <= kMostUnaidedTries &&
         Clock::now() < tries.deadline;
}

bool AdmissionQueue::makeRoom(const Shortfall& shortfall, WaitId& waitId) {
  Guard guard(driver_.mutex);
  if (waitId == 0)
    waitId = waits_.emplace(++lastWaitId_, Tries{0, Clock::now() + kLongestCall}).first->first;
  Tries& tries = waits_.at(waitId);
  if (tries.ticket == 0) {
    tries.ticket = submitBlocked(shortfall);
  } else {
    driver_.tell(scheduler::Refused{tries.ticket});
  }
  if (awaitBlocked(guard, tries)) return true;

  driver_.blocked.erase(tries.ticket);
  driver_.tell(scheduler::Cancel{std::exchange(tries.ticket, 0)});
  driver_.run();
  group::Member* member = driver_.member();
  if (!shortfall.deviceRefused || member == nullptr || !member->mourns()) return false;
  tries.unaided = 0;
  guard.unlock();
  std::this_thread::sleep_for(kPauseAfterDeath);
  return true;
}

void AdmissionQueue::endCall(WaitId waitId) noexcept {
  const Guard guard(driver_.mutex);
  const Ticket ticket = waits_.extract(waitId).mapped().ticket;
  driver_.blocked.erase(ticket);
  try {
    driver_.tell(scheduler::Cancel{ticket});
  } catch (const std::bad_alloc&) {
    // It has left the line, and the next call serves those behind it.
  }
  driver_.run();
}

// The pool.

void AdmissionQueue::setPoolLimit(Size bytes) {
  pool_.setLimit(bytes);
  shrink();
}

void AdmissionQueue::shrink() {
  Models(pool_).releaseSurplus();
  step(scheduler::Changed{});
}

void AdmissionQueue::closeStream(StreamId stream) {
  {
    const Guard guard(driver_.mutex);
    const auto closed =
        std::make_exception_ptr(Error(ErrorCode::Closed, "The stream was closed during the wait."));
    const auto& open = driver_.clients.open();
    for (auto next = open.begin(); stream != kDefaultStream && next != open.end();) {
      const auto& [ticket, one] = *next++;
      if (one.submission.stream == stream)
        driver_.cancel(ticket, Fate::Failed, {0, {}, kNoBudget, closed});
    }
    driver_.run();
  }
  pool_.closeStream(stream);
}

void AdmissionQueue::setLimit(std::size_t waiters) { step(scheduler::QueueLimitChanged{waiters}); }

QueueStats AdmissionQueue::stats() {
  const Guard guard(driver_.mutex);
  return driver_.stats();
}

}  // namespace vrampool
