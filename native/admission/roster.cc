#include "admission/roster.h"

#include <algorithm>

namespace vrampool {

void Roster::Client::makeRoomForOutcome() {
  const std::size_t most = outcomes.size() + waiting + 1;
  if (outcomes.capacity() < most) outcomes.reserve(2 * most);
}

void Roster::join(OwnerId client, Wake wake) {
  const std::lock_guard lock(wakeMutex_);
  clients_[client].wake = std::move(wake);
}

void Roster::leave(OwnerId client) noexcept {
  for (auto next = waiters_.begin(); next != waiters_.end();) {
    const Waiter& waiter = (next++)->second;
    if (waiter.client == client) remove(waiter, Fate::Failed);
  }
  const std::lock_guard lock(wakeMutex_);
  clients_.erase(client);
}

void Roster::wakeWaiting() noexcept {
  const std::lock_guard lock(wakeMutex_);
  for (const auto& [id, client] : clients_) {
    if (client.waiting > 0) client.wake();
  }
}

void Roster::tell(OwnerId id, Outcome outcome) {
  Client& client = clients_.at(id);
  client.makeRoomForOutcome();
  client.outcomes.push_back(std::move(outcome));
  client.wake();
}

std::vector<Outcome> Roster::collect(OwnerId client) {
  std::vector<Outcome>& outcomes = clients_.at(client).outcomes;
  std::vector<Outcome> collected(std::make_move_iterator(outcomes.begin()),
                                 std::make_move_iterator(outcomes.end()));
  outcomes.clear();
  return collected;
}

BudgetId Roster::collectAlone(OwnerId client, Ticket ticket) {
  std::vector<Outcome>& outcomes = clients_.at(client).outcomes;
  const bool alone = waiters_.empty() && outcomes.size() == 1 && outcomes.front().ticket == ticket;
  const BudgetId budget = alone ? outcomes.front().budget : kNoBudget;
  if (budget != kNoBudget) outcomes.clear();
  return budget;
}

Waiter& Roster::add(OwnerId client, Demand demand, const BudgetFigures& work) {
  const BudgetId within = work.admitted;
  Client& owner = clients_.at(client);
  owner.makeRoomForOutcome();
  const Ticket ticket = ++lastTicket_;
  Place place{ticket, demand.tag, within, demand.totalBytes(), demand.provider, demand.model};
  place.errand = demand.isErrand();
  const bool mayDeadlock =
      within != kNoBudget && (demand.want != Want::Buffers || work.model != kNoModel);
  if (place.errand || mayDeadlock) place.apart = ticket;
  if (demand.stream != kDefaultStream) byStream_.emplace(demand.stream, ticket);
  const bool learned = demand.isLease() && demand.sizes.empty();
  Waiter& waiter =
      waiters_.emplace(ticket, Waiter{client, std::move(demand), place, learned}).first->second;
  bool counted = false;
  try {
    countNested(waiter);
    counted = true;
    lines.add(place);
  } catch (...) {
    if (counted) uncountNested(waiter);
    waiters_.erase(ticket);
    throw;
  }
  owner.waiting++;
  if (!place.errand) stats_.waitingBytes += place.bytes;
  return waiter;
}

void Roster::countNested(const Waiter& waiter) {
  const Place& place = waiter.place;
  if (waiter.holdsUpWork()) {
    holdingUp_.insert(place.ticket);
  } else if (place.provider == kNoProvider && place.within != kNoBudget) {
    othersWithin_[place.within]++;
  }
}

void Roster::uncountNested(const Waiter& waiter) noexcept {
  const Place& place = waiter.place;
  if (holdingUp_.erase(place.ticket) > 0 || place.provider != kNoProvider) return;
  const auto others = othersWithin_.find(place.within);
  if (others != othersWithin_.end() && --others->second == 0) othersWithin_.erase(others);
}

Waiter* Roster::find(Ticket ticket) {
  const auto found = waiters_.find(ticket);
  return found == waiters_.end() ? nullptr : &found->second;
}

bool Roster::letWait(Waiter& waiter, bool anyway) {
  if (!waiter.waited && !anyway && countedInLimit_ >= stats_.limit) return false;
  if (!std::exchange(waiter.waited, true)) countedInLimit_++;
  notePeak();
  return true;
}

void Roster::move(Waiter& waiter, const Place& place) {
  lines.move(waiter.place, place);
  if (place.within == kNoBudget) uncountNested(waiter);
  waiter.place = place;
}

void Roster::end(Waiter& waiter, Fate fate, Outcome outcome, OwnerId caller) {
  Client& client = clients_.at(waiter.client);
  outcome.ticket = waiter.place.ticket;
  client.outcomes.push_back(std::move(outcome));
  if (waiter.client != caller) client.wake();
  remove(waiter, fate);
}

void Roster::remove(const Waiter& waiter, Fate fate) noexcept {
  if (fate == Fate::Admitted || fate == Fate::AdmittedAfterWait) stats_.admitted++;
  if (fate == Fate::TimedOut) stats_.timedOut++;
  if (fate == Fate::Aborted) stats_.aborted++;
  if (fate == Fate::Rejected) stats_.rejected++;
  if (fate == Fate::AdmittedAfterWait) {
    const std::chrono::duration<double, std::milli> wait = Clock::now() - waiter.since;
    stats_.waits++;
    stats_.totalWaitMs += wait.count();
    stats_.maxWaitMs = std::max(stats_.maxWaitMs, wait.count());
  }
  const Place place = waiter.place;
  clients_.find(waiter.client)->second.waiting--;
  if (!place.errand) stats_.waitingBytes -= place.bytes;
  if (waiter.waited) countedInLimit_--;
  lines.remove(place);
  uncountNested(waiter);
  byStream_.erase({waiter.demand.stream, place.ticket});
  onRemove_(waiter);
  waiters_.erase(place.ticket);
}

std::vector<Ticket> Roster::onStream(StreamId stream) const {
  std::vector<Ticket> tickets;
  for (auto next = byStream_.lower_bound({stream, 0});
       next != byStream_.end() && next->first == stream; ++next) {
    tickets.push_back(next->second);
  }
  return tickets;
}

QueueStats Roster::stats() const {
  QueueStats stats = stats_;
  stats.depth = waiters_.size();
  return stats;
}

}  // namespace vrampool
