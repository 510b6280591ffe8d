#include "scheduler/world.h"

#include <algorithm>

#include "scheduler/describe.h"
#include "scheduler/oracle.h"

namespace vrampool::proof {

using Type = Task::Type;
using scheduler::Failure;

Setup::Setup(Scenario given)
    : scenario(std::move(given)), within(scenario.jobs.size()), after(scenario.jobs.size()) {
  for (std::size_t job = 0; job < scenario.jobs.size(); job++) {
    const JobSpec& spec = scenario.jobs[job];
    if (spec.within != kNone) within[spec.within].push_back(job);
    if (spec.after != kNone) after[spec.after].push_back(job);
  }
}

World::World(Setup& setup) : setup_(&setup), members_(setup.scenario.members()) {
  facts_.scenario = &scenario();
  facts_.limit = scenario().limit;
  facts_.pools.resize(members_.size());
  facts_.jobs.resize(scenario().jobs.size());
  for (const ModelSpec& spec : scenario().models) {
    facts_.models.push_back({spec.loaded, spec.present});
    const auto id = static_cast<EvictableId>(facts_.models.size());
    self_ = spec.member;
    feed(scheduler::Define{id, {kNoOwner, spec.store, spec.pinned, spec.canUnload, spec.priority}});
    (spec.store ? pool().buffers : pool().weights) += spec.present;
    scheduler::Evictable& known = state().evictables.at(id);
    if (spec.store) known.footprint.present = spec.present;
    if (!spec.loaded) continue;
    known.phase = scheduler::Phase::Loaded;
    known.footprint.asleep = spec.present < spec.size;
  }
  for (self_ = 0; self_ < scenario().members(); self_++) {
    feed(scheduler::QueueLimitChanged{scenario().jobs.size()});
    pool().held = std::max(pool().used(), scenario().reserves[self_]);
  }
  for (std::size_t job = 0; job < facts_.jobs.size(); job++) {
    const JobSpec& spec = facts_.spec(job);
    if (spec.within == kNone && spec.after == kNone)
      post(Type::Submit, spec.member, job, spec.delay);
  }
  for (std::size_t index = 0; index < scenario().faults.size(); index++) {
    post(Type::Fault, scenario().faults[index].member, index, scenario().faults[index].at);
  }
}

void World::post(Type type, int member, std::uint64_t subject, Time delay) {
  agenda_.emplace(Task{type, scheduler::TimerKind::Poll, member, subject}, now_ + delay);
}

void World::unpost(Type type, int member, std::uint64_t subject) {
  agenda_.erase({type, scheduler::TimerKind::Poll, member, subject});
}

bool World::canRun(const Task& task) const {
  // The thread that a miss blocks may be the one that is to unload a model.
  const auto blocksOwner = [&](const auto& miss) { return miss.second.member == task.member; };
  if (task.type == Type::Move && facts_.model(task.subject).move == Move::Unload &&
      std::any_of(facts_.misses.begin(), facts_.misses.end(), blocksOwner)) {
    return false;
  }
  return task.type >= Type::Silence || !facts_.pools[task.member].stopped;
}

void World::run(Task task) {
  now_ = std::max(now_, agenda_.at(task));
  agenda_.erase(task);
  self_ = task.member;
  if (setup_->log != nullptr) *setup_->log << now_ << " " << describe(task) << "\n";
  // A driver carries out all actions before it takes the next event.
  if (task.type < Type::Silence &&
      agenda_.erase({Type::Publish, scheduler::TimerKind::Poll, self_}))
    publish();
  dispatch(task);
  drive();
  if (members_.size() > 1) noteExcuses();
}

void World::dispatch(const Task& task) {
  const auto job = static_cast<int>(task.subject);
  switch (task.type) {
    case Type::Submit:
      return request(job);
    case Type::Allocate:
      return allocate(job);
    case Type::End:
      release(job, true);
      return finish(job);
    case Type::Expire:
      facts_.jobs[job].expired = true;
      return tell(scheduler::Expire{facts_.jobs[job].ticket});
    case Type::Cancel:
      tell(scheduler::Cancel{facts_.jobs[job].ticket});
      forget(facts_.jobs[job].ticket);
      return finish(job);
    case Type::Try:
      return tryGrant(task.subject);
    case Type::Retry:
      return retry(task.subject);
    case Type::Move:
      return endMove(task.subject);
    case Type::Timer:
      return tell(scheduler::Timer{task.timer, task.subject});
    case Type::Trim:
      return tell(scheduler::Trimmed{trim(members_[self_].trimTo)});
    case Type::Publish:
      return publish();
    case Type::Wake:
      members_[self_].silent = false;
      unpost(Type::Silence, self_, 0);
      return tell(scheduler::Changed{});
    case Type::Silence:
      members_[self_].silent = true;
      return;
    case Type::Fault:
      return inject(job);
    case Type::Recover:
      return recover(job);
  }
}

void World::inject(int index) {
  const Fault& fault = scenario().faults[index];
  beginRound();
  if (fault.type == Fault::Type::Kill) return kill(self_);
  post(Type::Recover, self_, index, fault.lasts);
  if (fault.type == Fault::Type::Stop) {
    pool().stopped = !pool().dead;
    if (agenda_.count({Type::Wake, scheduler::TimerKind::Poll, self_}) != 0) ask(self_);
  } else if (fault.type == Fault::Type::Device) {
    facts_.device = std::max(fault.bytes, heldByOthers() + pool().held);
  } else {
    facts_.limit = fault.bytes;
    for (int member = 0; member < scenario().members(); member++) ask(member);
  }
}

void World::recover(int index) {
  const Fault::Type type = scenario().faults[index].type;
  if (type == Fault::Type::Stop) {
    pool().stopped = false;
    unpost(Type::Silence, self_, 0);
  } else if (type == Fault::Type::Device) {
    facts_.device = scheduler::kUnbounded;
    for (Pool& each : facts_.pools) each.deviceRefused = false;
  } else {
    facts_.limit = scenario().limit;
    for (int member = 0; member < scenario().members(); member++) ask(member);
  }
}

// Nobody is told. A miss looks for deaths. Others see the row until they ask, as if it had stopped.
void World::kill(int member) {
  const auto eraseIf = [](auto& container, const auto& test) {
    for (auto one = container.begin(); one != container.end();) {
      one = test(*one) ? container.erase(one) : std::next(one);
    }
  };
  const auto isOwn = [&](int job) { return facts_.spec(job).member == member; };
  eraseIf(agenda_, [&](const auto& one) {
    return one.first.member == member && one.first.type < Type::Fault;
  });
  eraseIf(pending_, [&](const auto& one) { return state().waiters.count(one.first) != 0; });
  eraseIf(facts_.misses, [&](const auto& one) { return one.second.member == member; });
  eraseIf(facts_.waiting, isOwn);
  eraseIf(facts_.running, isOwn);
  for (std::size_t job = 0; job < facts_.jobs.size(); job++) {
    if (isOwn(job)) facts_.jobs[job] = {Stage::Ended};
  }
  for (const auto& [id, known] : state().evictables) facts_.model(id) = {};
  members_[member] = {{}, facts_.misses.empty() ? members_[member].published : scheduler::Row{}};
  pool() = {};
  pool().dead = true;
}

void World::noteExcuses() {
  if (!setup_->judges || pending_.empty()) return;
  const Oracle oracle(facts_);
  for (auto& [ticket, pending] : pending_) {
    if (const auto miss = facts_.misses.find(ticket); miss != facts_.misses.end()) {
      pending.excuses |= oracle.excusesOf(miss->second);
    } else if (pending.job != kNone) {
      const JobSpec& spec = facts_.spec(pending.job);
      const unsigned unused =
          (spec.timeout == 0 ? kContended : 0) | (spec.request.kind != Kind::Use ? kInUse : 0);
      pending.excuses |= oracle.excusesOf(pending.job) & ~unused;
    }
  }
}

void World::judge(const scheduler::Action& action, const Pending& pending) {
  if (!setup_->judges) return;
  const Oracle oracle(facts_);
  const auto wrong = [&] { throw Violation("a wrong refusal: " + describe(action)); };
  if (const auto miss = facts_.misses.find(action.ticket); miss != facts_.misses.end()) {
    if ((pending.excuses | oracle.excusesOf(miss->second)) != 0) return;
    // A free in another member has not ended until its row says so.
    Facts seen = facts_;
    for (int member = 0; member < scenario().members(); member++) {
      seen.pools[member].stopped |=
          agenda_.count({Type::Publish, scheduler::TimerKind::Poll, member}) != 0;
    }
    if (Oracle(seen).excusesOf(miss->second) == 0) wrong();
    return;
  }
  if (pending.job == kNone) wrong();
  const JobSpec& spec = facts_.spec(pending.job);
  const scheduler::Request& request = spec.request;
  unsigned valid = 0;
  if (action.failure == Failure::NoRoom) {
    valid = kTooLarge | (request.kind == Kind::Use ? kInUse : 0);
    if (spec.timeout == 0) valid |= kDeviceFull | (request.kind != Kind::Buffers ? kAllWait : 0);
  } else if (action.failure == Failure::Deadlock || action.failure == Failure::Circular) {
    valid = kFamily | kDeadlock;
  } else if (action.failure == Failure::TimedOut && facts_.jobs[pending.job].expired) {
    if (action.cause == scheduler::Cause::None) throw Violation("a timeout names no cause");
    valid = kContended;
  } else if (action.failure == Failure::MoveFailed && request.kind == Kind::Sleep) {
    const ModelSpec& model = scenario().model(request.evictable);
    if (!model.movable || facts_.model(request.evictable).saveFailed) return;
  }
  if (((pending.excuses | oracle.excusesOf(pending.job)) & valid) == 0) wrong();
}

std::string World::hang() const {
  for (const auto& [ticket, miss] : facts_.misses) {
    if (!facts_.pools[miss.member].stopped) return "the miss " + std::to_string(ticket) + " hangs";
  }
  const int job = facts_.waiting.empty() ? kNone : Oracle(facts_).wronglyWaiting();
  return job == kNone ? "" : "job " + std::to_string(job) + " waits for ever";
}

}  // namespace vrampool::proof
