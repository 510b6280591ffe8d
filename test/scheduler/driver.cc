// The part of a world that feeds events to a scheduler and carries out its actions.
#include <algorithm>
#include <ctime>
#include <utility>

#include "scheduler/describe.h"
#include "scheduler/world.h"

namespace vrampool::proof {
namespace {

using scheduler::Action;

constexpr Time kWakeTime = 100;
constexpr Time kPublishTime = 20;
constexpr Time kTrimTime = 200;
constexpr Time kSilenceTime = 250 * kMs;

double cpuSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

void World::tell(scheduler::Event event) { inbox_.push_back(std::move(event)); }

Ticket World::submit(scheduler::Request request, int job) {
  counters_.stamp(request, self_);
  pending_[request.ticket].job = job;
  // A request that cannot wait its turn, or that another member has not seen yet, may undo a move.
  if (request.parent != 0 || request.hidden || request.kind > Kind::Lease || members_.size() > 1)
    beginRound();
  tell(scheduler::Submit{request, peerContends()});
  return request.ticket;
}

bool World::peerContends() const {
  return std::any_of(members_.begin(), members_.end(), [&](const Member& other) {
    return &other != &members_[self_] && other.published.contends();
  });
}

void World::drive() {
  if (inbox_.empty()) return;
  const std::size_t most = 200 + 4 * pending_.size();
  for (std::size_t looks = 0; !inbox_.empty() || looks_; looks++) {
    if (looks > most) throw Violation("the scheduler spins");
    while (!inbox_.empty()) {
      for (scheduler::Event& event : std::exchange(inbox_, {})) feed(std::move(event));
      looks_ = looks_ || peerContends() || heldByOthers() + pool().held > facts_.limit;
    }
    if (std::exchange(looks_, false)) feed(scheduler::MemoryChanged{snapshot()});
  }
  checkCauses();
}

void World::feed(scheduler::Event event) {
  std::ostream* const log = setup_->log;
  if (log != nullptr) *log << "  " << describe(event) << "\n";
  scheduler::Actions actions;
  const double began = setup_->judges ? 0 : cpuSeconds();
  scheduler::step(state(), std::move(event), actions);
  if (!setup_->judges) setup_->tally.stepSeconds += cpuSeconds() - began;
  setup_->tally.steps++;
  for (const Action& action : actions) {
    if (log != nullptr && action.type != Action::Type::Look) {
      *log << "    -> " << describe(action);
      if (action.type == Action::Type::Publish) *log << " " << describe(state().row);
      *log << "\n";
    }
    if (action.type == Action::Type::Fail) noteExcuses();
  }
  for (const Action& action : actions) carryOut(action);
}

void World::carryOut(const Action& action) {
  switch (action.type) {
    case Action::Type::Look:
      looks_ = true;
      return;
    case Action::Type::Grant:
      return beginGrant(action);
    case Action::Type::Fail:
      return refuse(action);
    case Action::Type::Trim:
      members_[self_].trimTo = action.bytes;
      return post(Task::Type::Trim, self_, 0, kTrimTime);
    case Action::Type::Repay: {
      scheduler::Request room{Kind::Room};
      room.reach = scheduler::Reach::Idle;
      submit(room, kNone);
      return;
    }
    case Action::Type::ResetTally:
      for (const int job : facts_.running) {
        if (facts_.spec(job).member == self_) facts_.jobs[job].tallied = false;
      }
      return;
    case Action::Type::Publish:
      return scenario().lateRows ? post(Task::Type::Publish, self_, 0, kPublishTime) : publish();
    case Action::Type::Ask:
      setup_->tally.asks++;
      if (!scenario().lateRows) return ask(static_cast<int>(action.ticket));
      members_[self_].toAsk.insert(static_cast<int>(action.ticket));
      return;
    case Action::Type::SetTimer:
      agenda_[{Task::Type::Timer, action.timer, self_, action.ticket}] = now_ + action.bytes * kMs;
      return;
    default:
      return beginMove(action);
  }
}

void World::publish() {
  members_[self_].published = state().row;
  for (const int member : std::exchange(members_[self_].toAsk, {})) ask(member);
}

void World::ask(int member) {
  const Pool& theirs = facts_.pools[member];
  if (theirs.dead) return void(members_[member].published = {});
  post(Task::Type::Wake, member, 0, kWakeTime);
  if (theirs.stopped && !members_[member].silent)
    post(Task::Type::Silence, member, 0, kSilenceTime);
}

void World::checkCauses() const {
  const scheduler::State& state = members_[self_].state;
  const auto check = [&](Ticket ticket) {
    const scheduler::Waiter& head = state.waiters.at(ticket);
    if (head.cause != scheduler::Cause::None || head.trying) return;
    throw Violation("the head " + std::to_string(ticket) + " has no cause");
  };
  for (const auto& [key, line] : state.lines) check(line.begin()->ticket);
  for (const Ticket ticket : state.stalled) check(ticket);
}

}  // namespace vrampool::proof
