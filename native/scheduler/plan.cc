#include "scheduler/plan.h"

#include <algorithm>

#include "scheduler/victims.h"

namespace vrampool::scheduler {
namespace {

using Candidates = std::vector<Candidate>;

Candidates idleAmong(const Candidates& candidates, Reach reach) {
  Candidates idle;
  std::remove_copy_if(candidates.begin(), candidates.end(), std::back_inserter(idle),
                      [reach](const Candidate& one) { return mustBeAwaited(one, reach); });
  return idle;
}

/// What the work that the head waits for will free beyond the bytes that the head takes of it.
Bytes leftOverFrom(const Candidates& chosen, const Candidates& offers, const State& state,
                   const Head& head) {
  Bytes bytes = 0;
  for (const Candidate& victim : chosen) {
    const auto isIt = [&](const Candidate& one) {
      return one.member == victim.member && one.id == victim.id && one.standing == victim.standing;
    };
    const Bytes whole = std::find_if(offers.begin(), offers.end(), isIt)->bytes;
    if (victim.standing == Standing::Busy) bytes += whole;
    if (victim.standing != Standing::Work || !state.memory.peers.empty()) continue;
    // Work that has passed the head must not make room for more to pass.
    bytes += whole;
    const auto& budgets = state.budgets;
    for (auto later = budgets.upper_bound(head.rank.ticket); later != budgets.end(); ++later)
      bytes -= later->second;
  }
  return bytes;
}

}  // namespace

// Members agree on each one's part by their rows alone. Each then picks among all its models.
Plan planFor(const Supply& supply, const Head& head, EvictableId model) {
  const Snapshot& memory = supply.state().memory;
  Row own;
  supply.describe(own, model);
  const Candidates models = supply.modelsBut(model);

  Bytes lack = head.need - head.capacity;
  Bytes idle = -head.keeps;
  Bytes promised = 0;
  Candidates offers;
  const auto add = [&](std::uint16_t member, const Holdings& all, Bytes reserve,
                       const auto& listed) {
    const Holdings has = member == head.member ? all : beyondReserve(all, reserve);
    lack += has.used;
    if (member != head.member) promised += atLeastZero(has.used - has.held);
    if (member == head.member && head.kind == Kind::Reserve) return;
    lack -= has.leaving - (head.reach == Reach::All ? 0 : has.unloading);
    idle += has.idle + (head.reach == Reach::All ? has.unloadable : 0);
    Holdings unlisted = has;
    for (Candidate one : listed) {
      Bytes& left = one.standing == Standing::Busy ? unlisted.busy
                    : one.needsOwner != 0          ? unlisted.unloadable
                                                   : unlisted.idle;
      one.bytes = std::min(one.bytes, left);
      left -= one.bytes;
      if (one.bytes > 0) offers.push_back(one);
    }
    if (has.work > 0) offers.push_back({has.work, 0, 0, 0, Standing::Work, 0, member});
  };
  for (const Peer& peer : memory.peers)
    add(peer.member, holdingsOf(peer), peer.reserve, peer.row.candidates);
  if (offers.empty() && head.member == memory.member) {
    add(memory.member, own.holdings, memory.reserve, models);
  } else {
    add(memory.member, own.holdings, memory.reserve, own.candidates);
  }

  // A head that cannot wait for work, or that work may be waiting for, takes what is idle first.
  const bool takesIdle = (head.nested != 0 || head.impatient != 0) && idle >= lack;
  const Candidates chosen = chooseVictims(takesIdle ? idleAmong(offers, Reach::Idle) : offers, lack,
                                          head.reach, head.tick);
  // A stream's turn does not hold up a head that cannot wait.
  const Reach reach = head.impatient != 0 ? Reach::Idle : head.reach;
  Plan plan;
  Bytes part = 0;
  for (const Candidate& victim : chosen) {
    plan.awaitsWork = plan.awaitsWork || mustBeAwaited(victim, reach);
    if (victim.member != memory.member) plan.members.push_back(victim.member);
    if (victim.member == memory.member && victim.standing != Standing::Work) part += victim.bytes;
  }
  plan.victims = chooseVictims(plan.awaitsWork ? models : idleAmong(models, reach), part,
                               head.reach, head.tick);
  // A miss cannot wait for work, so it may take what others have promised but do not hold yet.
  plan.enough = std::max(sumOf(chosen), idle) >= lack - (head.kind == Kind::Miss ? promised : 0);
  plan.surplus = idle - lack + leftOverFrom(chosen, offers, supply.state(), head);
  return plan;
}

Bytes keepFor(const Supply& supply, const Head& head) {
  const Bytes held = supply.own().held;
  Bytes claimed = held + head.need;
  for (const Peer& peer : supply.state().memory.peers) {
    claimed += peer.member == head.member ? peer.row.holdings.used : claimOf(peer);
  }
  return held - atLeastZero(claimed - head.capacity);
}

}  // namespace vrampool::scheduler
