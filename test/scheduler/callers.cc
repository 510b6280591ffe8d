// The part of a world that asks for memory, uses it and gives it back.
#include <algorithm>
#include <utility>

#include "scheduler/describe.h"
#include "scheduler/world.h"

namespace vrampool::proof {
namespace {

using Type = Task::Type;

constexpr Time kTryTime = 300;

bool holdsOnlyBuffers(const JobSpec& spec) {
  return spec.request.kind == Kind::Buffers || spec.request.kind == Kind::Miss;
}

}  // namespace

void World::request(int index) {
  const JobSpec& spec = facts_.spec(index);
  Job& job = facts_.jobs[index];
  scheduler::Request request = spec.request;
  if (request.kind == Kind::Miss) {
    return charge(index, request.bytes) ? start(index) : miss({self_, index, 0, request.bytes});
  }
  request.timed = spec.timeout > 0;
  if (job.repeated) {
    request.sizing = Sizing::Exact;
    request.bytes = spec.uses;
    request.alone = true;
  }
  if (const int parent = facts_.parentOf(index); parent != kNone) {
    const Job& outer = facts_.jobs[parent];
    request.parent = outer.ticket;
    request.parentHolds = outer.holds;
    if (request.kind == Kind::Budget || request.kind == Kind::Lease) {
      request.parentBudget = outer.budget;
      request.spare = std::max<Bytes>(outer.budget - outer.lent - facts_.spec(parent).uses, 0);
    }
  }
  job.stage = Stage::Waiting;
  job.ticket = submit(request, index);
  facts_.waiting.insert(index);
  if (spec.timeout > 0) post(Type::Expire, self_, index, spec.timeout);
  if (spec.cancelsAfter > 0) post(Type::Cancel, self_, index, spec.cancelsAfter);
}

void World::beginGrant(const scheduler::Action& action) {
  Pending& pending = pending_.at(action.ticket);
  if (std::exchange(pending.trying, true)) throw Violation("a second " + describe(action));
  pending.budget = action.bytes;
  pending.tally = action.tally;
  if (facts_.misses.count(action.ticket) != 0)
    return post(Type::Retry, self_, action.ticket, kTryTime);
  if (pending.job == kNone) {
    tell(scheduler::Granted{action.ticket});
    return forget(action.ticket);
  }
  const JobSpec& spec = facts_.spec(pending.job);
  facts_.jobs[pending.job].trying = true;
  if (spec.request.isCommand() || (spec.pace == Pace::AtOnce && spec.request.kind != Kind::Use)) {
    return tryGrant(action.ticket);
  }
  if (spec.pace == Pace::Claiming) {
    pool().claim += facts_.jobs[pending.job].claim = growthFor(0, action.bytes);
  }
  looks_ = true;
  post(Type::Try, self_, action.ticket, kTryTime);
}

void World::tryGrant(Ticket ticket) {
  Pending& pending = pending_.at(ticket);
  const int index = pending.job;
  const scheduler::Request& request = facts_.spec(index).request;
  Job& job = facts_.jobs[index];
  pool().claim -= std::exchange(job.claim, 0);
  pending.trying = job.trying = false;
  if (request.kind >= Kind::Lease) {
    const Model& model = facts_.model(request.evictable);
    const bool awake = model.loaded && model.present == scenario().model(request.evictable).size;
    const bool right =
        request.kind == Kind::Use ||
        (model.move == Move::None && (request.isLease() ? awake : model.present == 0));
    if (!right) throw Violation("job " + std::to_string(index) + " is granted before its move");
  }
  const auto work = state().works.find(ticket);
  const int parent = facts_.parentOf(index);
  const bool borrows = parent != kNone && work != state().works.end() && work->second.borrowed;
  if (request.kind == Kind::Use) {
    if (!takeTensors(index)) return;
  } else if (!request.isCommand() && !borrows && !charge(index, pending.budget)) {
    return tell(scheduler::Refused{ticket});
  }
  job.borrowed = borrows;
  job.budget = request.kind == Kind::Use ? 0 : pending.budget;
  job.tallied = pending.tally;
  if (borrows) facts_.jobs[parent].lent += job.budget;
  counters_.grants++;
  tell(scheduler::Granted{ticket});
  forget(ticket);
  start(index);
}

// A store first makes way with its own idle tensors.
bool World::takeTensors(int index) {
  const scheduler::Request& request = facts_.spec(index).request;
  Model& store = facts_.model(request.evictable);
  const Bytes reused = std::min(store.present, request.bytes);
  if (!charge(index, request.bytes - reused)) {
    const Bytes spare = std::min(facts_.limit, facts_.device) - heldByOthers() - pool().held;
    const Bytes lack = growthFor(0, request.bytes - reused) - std::max<Bytes>(spare, 0);
    tell(scheduler::Refused{facts_.jobs[index].ticket, std::max(lack, kPage)});
    return false;
  }
  store.present -= reused;
  facts_.jobs[index].holds += reused;
  offer(request.evictable, false);
  return true;
}

void World::start(int index) {
  const JobSpec& spec = facts_.spec(index);
  Job& job = facts_.jobs[index];
  setup_->tally.served++;
  if (spec.request.isCommand()) return finish(index);
  job.stage = Stage::Running;
  facts_.running.insert(index);
  if (spec.request.isLease() || spec.request.kind == Kind::Use)
    facts_.model(spec.request.evictable).leases++;
  if (holdsOnlyBuffers(spec)) answerCaller(index);
  if (spec.uses > job.holds && !job.borrowed) return post(Type::Allocate, self_, index, kTryTime);
  proceed(index);
}

void World::allocate(int index) {
  const Bytes more = facts_.spec(index).uses - facts_.jobs[index].holds;
  charge(index, more) ? proceed(index) : miss({self_, index, 0, more});
}

void World::proceed(int index) {
  Job& job = facts_.jobs[index];
  for (const int inner : setup_->within[index]) {
    job.awaits += facts_.spec(inner).detached ? 0 : 1;
    post(Type::Submit, self_, inner, facts_.spec(inner).delay);
  }
  if (job.awaits == 0 && !facts_.spec(index).kept)
    post(Type::End, self_, index, facts_.spec(index).runs);
}

void World::miss(Miss miss) {
  for (int member = 0; member < scenario().members(); member++) {
    if (facts_.pools[member].dead) ask(member);
  }
  miss.pages = wholePages(pool().loose() + miss.bytes) - wholePages(pool().loose());
  scheduler::Request request{Kind::Miss, miss.pages};
  request.reach = scheduler::Reach::Idle;
  facts_.misses[submit(request, kNone)] = miss;
}

void World::retry(Ticket ticket) {
  const Miss miss = facts_.misses.at(ticket);
  pending_.at(ticket).trying = false;
  if (!(miss.job != kNone ? charge(miss.job, miss.bytes) : loadPart(miss.model))) {
    return tell(scheduler::Refused{ticket});
  }
  inbox_.insert(inbox_.begin(), scheduler::Granted{ticket});
  forget(ticket);
  if (miss.job == kNone) return;
  facts_.spec(miss.job).request.kind == Kind::Miss ? start(miss.job) : proceed(miss.job);
}

void World::refuse(const scheduler::Action& action) {
  const Pending pending = pending_.at(action.ticket);
  judge(action, pending);
  const auto found = facts_.misses.find(action.ticket);
  const Miss miss = found != facts_.misses.end() ? found->second : Miss{self_, pending.job};
  forget(action.ticket);
  if (miss.job == kNone) {
    const Model& model = facts_.model(miss.model);
    return endLoad(miss.model, model.present + model.bytes + miss.bytes);
  }
  if (facts_.jobs[miss.job].stage == Stage::Running) {
    release(miss.job, false);
    facts_.jobs[miss.job].repeated = true;
    return post(Type::Submit, self_, miss.job, kTryTime);
  }
  setup_->tally.refused++;
  finish(miss.job);
}

void World::forget(Ticket ticket) {
  if (const int job = pending_.at(ticket).job; job != kNone) {
    pool().claim -= std::exchange(facts_.jobs[job].claim, 0);
    facts_.waiting.erase(job);
    unpost(Type::Expire, self_, job);
    unpost(Type::Cancel, self_, job);
  }
  unpost(Type::Try, self_, ticket);
  for (const auto timer : {scheduler::TimerKind::Patience, scheduler::TimerKind::GiveUp}) {
    agenda_.erase({Type::Timer, timer, self_, ticket});
  }
  pending_.erase(ticket);
  facts_.misses.erase(ticket);
  beginRound();
}

void World::release(int index, bool succeeded) {
  const JobSpec& spec = facts_.spec(index);
  const EvictableId id = spec.request.evictable;
  Job& job = facts_.jobs[index];
  const int parent = facts_.parentOf(index);
  if (job.borrowed && parent != kNone) {
    Bytes& lent = facts_.jobs[parent].lent;
    lent = std::max<Bytes>(lent - job.budget, 0);
  }
  if (spec.request.isLease() || spec.request.kind == Kind::Use) facts_.model(id).leases--;
  if (spec.request.kind == Kind::Use) {
    facts_.model(id).present += job.holds;
    offer(id, false);
  } else {
    discharge(index);
  }
  if (holdsOnlyBuffers(spec)) {
    tell(scheduler::Changed{});
  } else {
    const bool teaches = succeeded && spec.request.sizing == Sizing::Learned;
    tell(scheduler::Release{job.ticket, teaches ? std::optional(spec.uses) : std::nullopt});
  }
  facts_.running.erase(index);
  job = {};
  if (holdsOnlyBuffers(spec)) job.stage = Stage::Ended;
}

// The job around it, and the next of its caller, go on.
void World::answerCaller(int index) {
  const JobSpec& spec = facts_.spec(index);
  for (const int next : setup_->after[index])
    post(Type::Submit, self_, next, facts_.spec(next).delay);
  if (spec.within != kNone && !spec.detached && --facts_.jobs[spec.within].awaits == 0) {
    post(Type::End, self_, spec.within, facts_.spec(spec.within).runs);
  }
}

void World::finish(int index) {
  if (facts_.jobs[index].stage != Stage::Ended) answerCaller(index);
  facts_.jobs[index] = {Stage::Ended};
}

}  // namespace vrampool::proof
