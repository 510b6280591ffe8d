#include "scheduler/state.h"

#include <algorithm>
#include <utility>

namespace vrampool::scheduler {
namespace {

bool waitsForEvictable(const Request& request) {
  return request.isLease() || request.kind == Kind::Use;
}

}  // namespace

Waiter& State::addWaiter(const Request& request) {
  Waiter& waiter = waiters.emplace_hint(waiters.end(), request.ticket, Waiter{request, {}})->second;
  const Ticket ticket = newest = request.ticket;
  waiter.rank = {request.due, ticket, ticket};
  if (const auto parent = works.find(request.parent); parent != works.end()) {
    Work& work = parent->second;
    waiter.rank = work.rank.sharedWith(ticket);
    if (work.waits > 0) blockedBytes += request.parentHolds - work.bytes;
    work.bytes = request.parentHolds;
    work.waiters.insert(ticket);
    nested.insert(ticket);
    countWait(request.parent, true);
  } else {
    waiter.request.parent = 0;
  }
  if (waitsForEvictable(request)) evictables.at(request.evictable).waiting++;
  return waiter;
}

void State::removeWaiter(const Waiter& waiter) {
  const auto found = waiters.find(waiter.request.ticket);
  const Request& request = waiter.request;
  leaveLine(found->second);
  undecided.erase(request.ticket);
  if (waiter.nested()) {
    works.at(request.parent).waiters.erase(request.ticket);
    nested.erase(request.ticket);
    countWait(request.parent, false);
  }
  if (waitsForEvictable(request)) {
    Evictable& evictable = evictables.at(request.evictable);
    if (--evictable.waiting == 0) evictable.loadNeeds = 0;
  }
  counted -= waiter.counted ? 1 : 0;
  passed -= waiter.passed > 0 ? 1 : 0;
  writeOffs -= waiter.writeOffs();
  tries -= waiter.trying ? 1 : 0;
  waiters.erase(found);
}

void State::leaveLine(Waiter& waiter) {
  stalled.erase(waiter.request.ticket);
  if (!waiter.line) return;
  const auto line = lines.find(*std::exchange(waiter.line, std::nullopt));
  line->second.erase(waiter.rank);
  if (line->second.empty()) lines.erase(line);
}

void State::enqueue(Waiter& waiter, bool apart) {
  const Request& request = waiter.request;
  const bool ofEvictable = waitsForEvictable(request) || request.isCommand();
  apart = apart || isCovered(request) || !(request.wantsMemory() || request.isCommand());
  const LineKey key{ofEvictable ? request.evictable : kNoEvictable, request.tag, waiter.nested(),
                    request.hidden, apart ? request.ticket : 0};
  leaveLine(waiter);
  lines[key].insert(waiter.rank);
  waiter.line = key;
}

void State::stall(Waiter& waiter) {
  leaveLine(waiter);
  stalled.insert(waiter.request.ticket);
}

const Waiter& State::headOf(const Waiter& waiter) const {
  return waiter.line ? waiters.at(lines.at(*waiter.line).begin()->ticket) : waiter;
}

bool State::isMoving(const Request& request) const {
  if (!request.isLease()) return false;
  const Phase phase = evictables.at(request.evictable).phase;
  return phase != Phase::Loaded && phase != Phase::Unloaded;
}

Bytes State::sizeOf(const Request& request) const {
  if (request.sizing != Sizing::Learned) return request.bytes;
  return evictables.at(request.evictable).peaksOf(request.resident).largest();
}

Bytes State::ownBytesOf(const Request& request) const {
  const Bytes size = sizeOf(request);
  if (size <= request.spare) return 0;
  // Buffers can draw on a budget in part, but a budget is lent only as a whole.
  return request.becomesWork() ? size : size - request.spare;
}

bool State::isCovered(const Request& request) const {
  if (request.parent == 0 || request.kind > Kind::Lease || ownBytesOf(request) > 0) return false;
  return !request.isLease() || holds(request.parent, request.evictable);
}

bool State::isProbe(const Request& request) const {
  return request.sizing == Sizing::Learned && !request.streaming && !request.impatient &&
         !evictables.at(request.evictable).peaksOf(request.resident).known() && !isCovered(request);
}

bool State::holds(Ticket work, EvictableId id) const {
  while (work != 0 && works.at(work).evictable != id) work = works.at(work).parent;
  return work != 0;
}

void State::countWait(Ticket ticket, bool begins) {
  while (ticket != 0) {
    Work& work = works.at(ticket);
    if (begins ? work.waits++ == 0 : --work.waits == 0) countBlocked(work, begins);
    ticket = work.parent;
  }
}

void State::countBlocked(const Work& work, bool blocked) {
  const int sign = blocked ? 1 : -1;
  blockedWork += sign;
  blockedBytes += sign * work.bytes;
  if (work.evictable != kNoEvictable) evictables.at(work.evictable).blocked += sign;
}

bool State::hasStalledWork() const {
  return std::any_of(stalled.begin(), stalled.end(),
                     [&](Ticket ticket) { return waiters.at(ticket).nested(); });
}

void State::startWork(Ticket ticket, Work work) {
  if (work.parent != 0) works.at(work.parent).children.insert(ticket);
  if (work.evictable != kNoEvictable) evictables.at(work.evictable).leases.insert(ticket);
  if (work.bytes > 0) budgets.emplace(ticket, work.bytes);
  visibleWork += work.hidden ? 0 : 1;
  aloneWork += work.alone ? 1 : 0;
  works.emplace(ticket, std::move(work));
}

// What was nested in it moves up one level, so the counts of the work around it stay right.
void State::endWork(Ticket ticket) {
  const auto node = works.extract(ticket);
  if (node.empty()) return;
  const Work& work = node.mapped();
  if (work.waits > 0) countBlocked(work, false);
  if (work.evictable != kNoEvictable) evictables.at(work.evictable).leases.erase(ticket);
  budgets.erase(ticket);
  visibleWork -= work.hidden ? 0 : 1;
  aloneWork -= work.alone ? 1 : 0;
  if (probe == ticket) probe = 0;

  Work* const outer = work.parent != 0 ? &works.at(work.parent) : nullptr;
  if (outer != nullptr) outer->children.erase(ticket);
  for (const Ticket child : work.children) {
    works.at(child).parent = work.parent;
    if (outer != nullptr) outer->children.insert(child);
  }
  for (const Ticket inner : work.waiters) {
    Waiter& waiter = waiters.at(inner);
    Request& request = waiter.request;
    request.parent = work.parent;
    request.spare = request.parentBudget = 0;
    if (request.kind < Kind::Lease) request.evictable = kNoEvictable;
    if (outer != nullptr) outer->waiters.insert(inner);
    if (outer == nullptr) nested.erase(inner);
    enqueue(waiter);
  }
}

}  // namespace vrampool::scheduler
