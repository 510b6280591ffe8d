// Tells a world's states apart.
#include <algorithm>

#include "scheduler/world.h"

namespace vrampool::proof {
namespace {

using scheduler::Rank;

/// Tickets and dues are only compared, so each is replaced by its place among the others.
class Hasher {
 public:
  template <class... Values>
  void add(Values... values) {
    (mix(static_cast<std::uint64_t>(values)), ...);
  }
  void ticket(Ticket ticket) {
    if (ticket == 0 || ticket >= scheduler::workOf(0)) return add(1, ticket);
    add(0);
    tickets_.push_back(static_cast<std::int64_t>(ticket));
  }
  void due(std::int64_t due) {
    // Priorities set dues further apart than the grants of a small world can.
    const bool special = due == scheduler::kFirstRank.due || due == scheduler::kLastRank.due;
    const std::int64_t step = scheduler::kGrantsPerPriority;
    if (special) return add(due);
    add((due + 100 * step) / step);
    dues_.push_back((due + 100 * step) % step);
  }
  void rank(const Rank& rank) {
    due(rank.due);
    rank.due == scheduler::kFirstRank.due ? add(rank.root) : ticket(rank.root);
    ticket(rank.ticket);
  }

  std::uint64_t finish() {
    for (const std::vector<std::int64_t>* values : {&tickets_, &dues_}) {
      std::vector<std::int64_t> sorted = *values;
      std::sort(sorted.begin(), sorted.end());
      sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
      for (const std::int64_t value : *values) {
        add(std::lower_bound(sorted.begin(), sorted.end(), value) - sorted.begin());
      }
    }
    return hash_;
  }

 private:
  void mix(std::uint64_t value) {
    hash_ = (hash_ ^ value) * 0x9e3779b97f4a7c15U + 1;
    hash_ ^= hash_ >> 29U;
  }

  std::uint64_t hash_ = 0;
  std::vector<std::int64_t> tickets_;
  std::vector<std::int64_t> dues_;
};

void addRow(Hasher& hash, const scheduler::Row& row) {
  const scheduler::Holdings& has = row.holdings;
  hash.add(has.held, has.used, has.leaving, has.idle, has.unloadable, has.busy, has.work,
           has.blocked, has.buffers, has.pinned, has.acquired, has.running, has.transfers,
           has.blockedWork, has.unloading, has.stalledWork);
  hash.add(row.head.need, row.head.capacity, row.head.tick, row.head.kind, row.head.nested,
           row.head.impatient, row.head.keeps);
  hash.add(row.immovable, row.priority, row.waits, row.probes, row.passed, row.kept);
  for (const Ticket ticket : {row.asOf, row.asks, row.stuck}) hash.ticket(ticket);
  for (const Rank& rank : {row.head.rank, row.softBarrier, row.hardBarrier}) hash.rank(rank);
  for (const scheduler::Candidate& one : row.candidates) {
    if (one.bytes == 0) continue;
    hash.add(one.bytes, one.gap, one.standing, one.needsOwner, one.id);
    one.standing == scheduler::Standing::Busy ? hash.ticket(one.last) : hash.add(one.last);
  }
}

void addWaiter(Hasher& hash, const scheduler::State& state, const scheduler::Waiter& waiter) {
  const scheduler::Request& request = waiter.request;
  hash.add(request.kind, request.bytes, request.evictable, request.sizing, request.impatient,
           request.parentBudget, request.spare);
  hash.add(waiter.line.has_value(), waiter.line && waiter.line->apart != 0, waiter.cause,
           waiter.waited, waiter.continues, waiter.trying, waiter.lack,
           waiter.lackedBeyond.value_or(-1), waiter.drains, waiter.passed, waiter.patience,
           waiter.giveUp, waiter.margin, waiter.marginThen, waiter.revivesAt);
  const bool tried = waiter.triedIn == (request.kind == Kind::Use ? state.useEpoch : state.epoch);
  hash.add(tried, tried ? waiter.freeThen : 0, state.undecided.count(request.ticket));
  hash.add(waiter.triedParent, waiter.roomThen.value_or(-1), waiter.refusedIn == 0,
           waiter.refusedIn == state.progress);
  hash.rank(waiter.rank);
  hash.ticket(request.parent);
  hash.ticket(waiter.newestThen);
}

void addEvictable(Hasher& hash, const scheduler::State& state, const scheduler::Evictable& model) {
  const scheduler::Turn& turn = model.turn;
  const bool restores = model.phase == scheduler::Phase::Restoring;
  hash.add(model.phase, model.footprint.asleep,
           model.definition.store ? model.footprint.present : 0,
           model.phase == scheduler::Phase::Evicting || restores ? model.target : 0, model.streams,
           model.failedForRoom, restores && model.restoredIn == state.epoch, model.loadedBytes,
           model.loadNeeds, model.history.last, model.history.gap * 64, turn.priority,
           turn.streaming, turn.open, turn.lingering);
  for (const scheduler::RecentPeaks& peaks : model.peaks) hash.add(peaks.count, peaks.largest());
  hash.rank(turn.rank);
  hash.ticket(turn.upTo);
  hash.ticket(model.failedUpTo);
}

// What a state derives from its waiters and its work is left out, as is what each Look replaces.
void addState(Hasher& hash, const scheduler::State& state) {
  hash.add(state.waiters.size(), state.works.size(), state.trimming,
           state.trimFailedIn == state.epoch ? 1 + state.trimsTo : 0, state.polling, state.polled,
           state.overLimit, state.memory.grouped);
  for (const auto& [ticket, waiter] : state.waiters) addWaiter(hash, state, waiter);
  for (const auto& [ticket, work] : state.works) {
    hash.add(work.evictable, work.bytes, work.alone, work.borrowed);
    hash.rank(work.rank);
    hash.ticket(work.parent);
  }
  for (const auto& [id, model] : state.evictables) addEvictable(hash, state, model);
  hash.add(state.talliesInGroup);
  for (const Ticket ticket : {state.newest, state.overdueUpTo, state.probe}) hash.ticket(ticket);
  addRow(hash, state.row);
}

}  // namespace

std::uint64_t World::key() const {
  Hasher hash;
  hash.add(facts_.limit, facts_.device, counters_.ticks, counters_.lastAsked, pending_.size(),
           agenda_.size());
  hash.ticket(counters_.tickets);
  hash.due(static_cast<std::int64_t>(counters_.grants));
  for (const Pool& pool : facts_.pools)
    hash.add(pool.held, pool.deviceRefused, pool.stopped, pool.dead);
  for (const Model& model : facts_.models) {
    hash.add(model.loaded, model.present, model.move, model.bytes, model.release, model.saveFailed,
             model.trips);
  }
  for (const Job& job : facts_.jobs) {
    hash.add(job.stage, job.holds, job.budget, job.lent, job.claim, job.awaits, job.borrowed,
             job.tallied, job.repeated, job.expired);
    hash.ticket(job.ticket);
  }
  for (const auto& [ticket, miss] : facts_.misses)
    hash.add(miss.job, miss.model, miss.bytes, miss.pages);
  for (const auto& [ticket, pending] : pending_) {
    hash.add(pending.job, pending.excuses, pending.trying ? 1 + pending.budget : 0,
             pending.trying && pending.tally);
  }
  for (const auto& [task, due] : agenda_) {
    const bool ofTicket =
        task.type == Task::Type::Try || task.type == Task::Type::Retry ||
        (task.type == Task::Type::Timer && task.timer <= scheduler::TimerKind::GiveUp);
    hash.add(task.type, task.timer, task.member);
    ofTicket ? hash.ticket(task.subject) : hash.add(task.subject);
  }
  for (const Member& member : members_) {
    addState(hash, member.state);
    if (scenario().lateRows || !(member.published == member.state.row))
      addRow(hash, member.published);
    hash.add(member.state.trimming ? member.trimTo : 0, member.silent, member.toAsk.size());
    for (const int other : member.toAsk) hash.add(other);
  }
  return hash.finish();
}

}  // namespace vrampool::proof
