#include "runtime/clients.h"

namespace vrampool {

void Clients::Client::makeRoomForOutcome() {
  const std::size_t most = outcomes.size() + waiting + 1;
  if (outcomes.capacity() < most) outcomes.reserve(2 * most);
}

void Clients::join(OwnerId client, Wake wake) {
  const std::lock_guard lock(wakeMutex_);
  clients_[client].wake = std::move(wake);
}

void Clients::leave(OwnerId client) noexcept {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto& [ticket, open] = *next++;
    if (open.submission.request.owner == client) remove(ticket, Fate::Failed);
  }
  const std::lock_guard lock(wakeMutex_);
  clients_.erase(client);
}

void Clients::wakeWaiting() noexcept {
  const std::lock_guard lock(wakeMutex_);
  for (const auto& [id, client] : clients_) {
    if (client.waiting > 0) client.wake();
  }
}

void Clients::add(Submission submission) {
  const scheduler::Request request = submission.request;
  Client& client = clients_.at(request.owner);
  client.makeRoomForOutcome();
  open_.emplace_hint(open_.end(), request.ticket, Open{std::move(submission)});
  client.waiting++;
  if (request.wantsMemory()) stats_.waitingBytes += request.bytes;
}

Clients::Open* Clients::find(Ticket ticket) {
  const auto found = open_.find(ticket);
  return found != open_.end() ? &found->second : nullptr;
}

void Clients::remove(Ticket ticket, Fate fate) noexcept {
  const auto node = open_.extract(ticket);
  const scheduler::Request& request = node.mapped().submission.request;
  clients_.find(request.owner)->second.waiting--;
  if (!request.wantsMemory()) return;
  stats_.waitingBytes -= request.bytes;
  if (fate == Fate::Admitted || fate == Fate::AdmittedAfterWait) stats_.admitted++;
  if (fate == Fate::TimedOut) stats_.timedOut++;
  if (fate == Fate::Aborted) stats_.aborted++;
  if (fate == Fate::Rejected) stats_.rejected++;
  if (fate == Fate::AdmittedAfterWait) {
    const std::chrono::duration<double, std::milli> wait = Clock::now() - node.mapped().since;
    stats_.waits++;
    stats_.totalWaitMs += wait.count();
    stats_.maxWaitMs = std::max(stats_.maxWaitMs, wait.count());
  }
}

void Clients::end(Ticket ticket, Fate fate, Outcome outcome) noexcept {
  const OwnerId owner = find(ticket)->submission.request.owner;
  Client& client = clients_.find(owner)->second;
  outcome.ticket = ticket;
  client.outcomes.push_back(std::move(outcome));
  if (owner != caller_) client.wake();
  remove(ticket, fate);
}

void Clients::tell(OwnerId owner, Outcome outcome) {
  const auto found = clients_.find(owner);
  if (found == clients_.end()) return;
  Client& client = found->second;
  client.makeRoomForOutcome();
  client.outcomes.push_back(std::move(outcome));
  if (owner != caller_) client.wake();
}

std::vector<Outcome> Clients::collect(OwnerId client) {
  std::vector<Outcome>& outcomes = clients_.at(client).outcomes;
  std::vector<Outcome> collected(std::make_move_iterator(outcomes.begin()),
                                 std::make_move_iterator(outcomes.end()));
  outcomes.clear();
  return collected;
}

BudgetId Clients::collectAlone(OwnerId client, Ticket ticket) {
  std::vector<Outcome>& outcomes = clients_.at(client).outcomes;
  const bool alone = outcomes.size() == 1 && outcomes.front().ticket == ticket;
  const BudgetId budget = alone ? outcomes.front().budget : kNoBudget;
  if (budget != kNoBudget) outcomes.clear();
  return budget;
}

QueueStats Clients::stats() const {
  QueueStats stats = stats_;
  stats.depth = open_.size();
  return stats;
}

}  // namespace vrampool
