#include "scheduler/publish.h"

#include <algorithm>
#include <utility>

namespace vrampool::scheduler {
namespace {

using Type = Action::Type;

/// The first waiter in a group notices a death this soon. The others have no hurry.
constexpr Bytes kFirstPollMs = 20;
constexpr Bytes kLaterPollMs = 100;

Rank firstRankOf(const Row& row) {
  return std::min({row.head.rank, row.softBarrier, row.hardBarrier});
}

const Peer* firstPeer(const State& state) {
  const Peer* first = nullptr;
  for (const Peer& peer : state.memory.peers) {
    const Rank best = first != nullptr ? firstRankOf(first->row) : kLastRank;
    if (!peer.silent && peer.row.contends() && firstRankOf(peer.row) < best) first = &peer;
  }
  return first;
}

/// Whether the own head counts on the peer for something that it is not doing yet.
bool countsOn(const Peer& peer, const Gathering& own, const Supply& supply) {
  if (!peer.couldGive() || own.head.need <= supply.free()) return false;
  const Holdings& holdings = peer.row.holdings;
  const bool victim = std::count(own.plan.members.begin(), own.plan.members.end(), peer.member) > 0;
  return holdings.transfers == 0 && (holdings.used < peer.held || (victim && !own.plan.awaitsWork));
}

}  // namespace

void publish(State& state, const Supply& supply, Row row, const Gathering* gathering,
             Actions& actions) {
  const Snapshot& memory = state.memory;
  const Gathering* own = gathering != nullptr && gathering->waiter != 0 ? gathering : nullptr;
  const Peer* first = firstPeer(state);
  const bool leads = first == nullptr || !(firstRankOf(first->row) < firstRankOf(row));
  const bool unannounced = !memory.peers.empty() || memory.obtainable < kUnbounded;
  if (unannounced && !state.waiters.empty() && !std::exchange(state.polling, true)) {
    const bool hurries = !memory.peers.empty() && leads && firstRankOf(row) < kLastRank;
    actions.push_back(setTimer(TimerKind::Poll, 0, hurries ? kFirstPollMs : kLaterPollMs));
  }
  const bool polled = std::exchange(state.polled, false);
  if (!memory.grouped) return;

  supply.describe(row, own != nullptr ? own->model : kNoEvictable);
  row.waits = state.waiters.empty() ? 0 : 1;
  row.passed = static_cast<std::uint16_t>(state.tallies());
  if (own != nullptr && own->head.need > supply.free()) row.asks = std::max(row.asks, own->waiter);
  if (!state.stalled.empty()) row.asks = std::max(row.asks, *state.stalled.rbegin());
  if (const auto front = state.waiters.find(state.front); front != state.waiters.end()) {
    row.waitingBytes = std::max(row.head.need, state.sizeOf(front->second.request));
  }
  const Row before = state.row;
  row.asOf = before.asOf;
  const bool changed = !(row == before);
  row.asOf = memory.ticket;
  state.row = row;
  actions.push_back({Type::Publish});

  for (const Peer& peer : memory.peers) {
    const Row& theirs = peer.row;
    const bool answers = theirs.contends() && theirs.asks > before.asOf;
    // Those behind the first go on when that has ended, or when it is held up by blocked work.
    const bool mayGoOn =
        changed && theirs.waits != 0 &&
        (&peer == first || theirs.head.exists() || before.probes > row.probes ||
         (before.kept > row.kept && theirs.holdings.running + theirs.holdings.blockedWork > 0) ||
         (gathering == nullptr && theirs.holdings.blockedWork > 0));
    const bool needed =
        !peer.freshFor(row.asks) || (own != nullptr && countsOn(peer, *own, supply));
    // An answer is a sign of life. Any row that counts can be in the way, even if its member holds
    // nothing: it may have promised room to work.
    const bool watchesIt = leads || !state.stalled.empty() || &peer == first || theirs.probes != 0;
    const bool watched = polled && row.waits != 0 && watchesIt && peer.counts();
    if (answers || mayGoOn || (needed && row.waits != 0) || watched)
      actions.push_back({Type::Ask, peer.member});
  }
}

}  // namespace vrampool::scheduler
