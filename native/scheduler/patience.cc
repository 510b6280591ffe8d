// Waits that nobody has promised to end.
#include <algorithm>
#include <utility>

#include "scheduler/rules.h"

namespace vrampool::scheduler {
namespace {

constexpr Bytes kPatienceMs = 500;
/// A waiter that has held the line in vain so often stops counting on its passers to free theirs.
constexpr int kMostPasses = 7;
/// Long enough for a driver to free the memory of a process that has died.
constexpr Bytes kGiveUpMs = 3000;

// A caller without a timeout must not wait for ever on a program outside the group, nor on buffers
// that may be its own while all work waits.
Effect giveUp(Pass& pass, Waiter& waiter, Bytes need) {
  const Request& request = waiter.request;
  const bool holdsUpAll =
      waiter.nested() && request.kind != Kind::Buffers && pass.supply().all().running == 0;
  if (request.timed || !(waiter.cause == Cause::Device || holdsUpAll || request.blocksThread())) {
    if (waiter.giveUp == Countdown::Over) waiter.giveUp = Countdown::Off;
    return Effect::None;
  }
  if (waiter.giveUp == Countdown::Over) return pass.refuse(waiter, Failure::NoRoom, need);
  if (std::exchange(waiter.giveUp, Countdown::Running) == Countdown::Off) {
    pass.actions().push_back(setTimer(TimerKind::GiveUp, request.ticket, kGiveUpMs));
  }
  return Effect::None;
}

bool awaitsPassers(const Waiter& waiter, const Assessment& found) {
  return found.awaitsPassers && waiter.passed < kMostPasses;
}

// Buffers that have outlasted a waiter's patience, in any member, no longer count as its passers'.
Effect restartTally(Pass& pass) {
  State& state = pass.state();
  std::size_t tallies = state.tallies();
  for (const Peer& peer : state.memory.peers) {
    if (peer.row.passed > 0) tallies += peer.row.passed - (tallies > 0 ? 1 : 0);
  }
  if (std::exchange(state.talliesInGroup, tallies) >= tallies) return Effect::None;
  pass.actions().push_back({Action::Type::ResetTally});
  return pass.supply().own().acquired > 0 ? Effect::Acted : Effect::None;
}

Effect stall(Pass& pass, Waiter& waiter, const Assessment& found) {
  State& state = pass.state();
  if (pass.dropEstimate(waiter)) return Effect::Changed;
  if (waiter.passed == 0 || awaitsPassers(waiter, found)) {
    state.passed += waiter.passed++ == 0 ? 1 : 0;
    state.writeOffs += waiter.writeOffs() > 0 ? 1 : 0;
  }
  waiter.patience = Countdown::Over;
  waiter.drains = false;
  waiter.revivesAt = found.margin + 1;
  state.stall(waiter);
  return Effect::Changed;
}

}  // namespace

// It holds the line for as long as frees bring it closer, since the buffers may be those of
// requests that are about to end.
Effect awaitFrees(Pass& pass, Waiter& waiter, const Rank& rank, const Assessment& found) {
  const State& state = pass.state();
  const Request& request = waiter.request;
  waiter.cause = found.cause;
  waiter.margin = std::max(waiter.margin, found.margin);
  if (request.ticket <= state.overdueUpTo) return stall(pass, waiter, found);
  if (std::exchange(waiter.patience, Countdown::Running) != Countdown::Running) {
    waiter.marginThen = waiter.margin;
    waiter.newestThen = state.newest;
    pass.actions().push_back(
        setTimer(TimerKind::Patience, request.ticket, kPatienceMs << waiter.passed));
  }
  if (state.memory.tags.count(request.tag) == 0 || found.need > pass.supply().free()) {
    return pass.holdLine(waiter, rank, found.cause);
  }
  pass.close(Gate::Tag, request.tag);
  return Effect::None;
}

Effect reviewStalled(Pass& pass) {
  if (restartTally(pass) == Effect::Acted) return Effect::Acted;
  State& state = pass.state();
  for (const Ticket ticket : state.stalled) {
    Waiter& waiter = state.waiters.at(ticket);
    if (pass.waitsForModel(waiter.request)) continue;
    const Assessment found = assess(pass.supply(), waiter);
    const bool unanswered = found.prospect == Prospect::Gathers && found.cause == Cause::Member;
    const bool inVain = (found.prospect == Prospect::Unpromised && !awaitsPassers(waiter, found)) ||
                        (found.cause == Cause::Work && found.prospect != Prospect::OwnLimit &&
                         found.margin < waiter.revivesAt);
    if (unanswered || inVain) {
      if (found.prospect == Prospect::Unpromised) waiter.cause = found.cause;
      if (const Effect effect = giveUp(pass, waiter, found.need); effect != Effect::None)
        return effect;
      continue;
    }
    state.enqueue(waiter);
    // A try among scattered bytes is no progress, so it goes back to waiting if that fails.
    if (found.prospect != Prospect::Fits) state.overdueUpTo = 0;
    waiter.patience = Countdown::Off;
    waiter.margin = found.margin;
    return Effect::Changed;
  }
  return Effect::None;
}

}  // namespace vrampool::scheduler
