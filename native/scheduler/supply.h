// Where a member's memory is, and where room could come from, summed over the group.
#pragma once

#include "scheduler/state.h"

namespace vrampool::scheduler {

constexpr Bytes atLeastZero(Bytes bytes) { return bytes > 0 ? bytes : 0; }

/// What its row says, with what it has taken since. One that does not count holds only buffers.
Holdings holdingsOf(const Peer& peer);
/// What others must leave it: what it holds, or has promised if its row is up to date.
Bytes claimOf(const Peer& peer);
/// As other members may count on them: only the member itself can use what lies below its reserve.
Holdings beyondReserve(Holdings holdings, Bytes reserve);

enum class Way : std::uint8_t { Evict, Unload, Stay };
/// How a model could leave for the request with this ticket.
Way wayOut(const Evictable& model, Ticket ticket);

/// A view of the state, which must not change while it is used.
class Supply {
 public:
  /// `priority` is the highest that any member's first waiters have. `newest` is the latest request
  /// that this member knows of.
  Supply(const State& state, std::int32_t priority, Ticket newest);

  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] const Holdings& own() const { return own_; }
  [[nodiscard]] const Holdings& others() const { return others_; }
  [[nodiscard]] const Holdings& all() const { return all_; }
  [[nodiscard]] Bytes limit() const { return limit_; }
  /// The part of the limit that the device has room for.
  [[nodiscard]] Bytes capacity() const { return capacity_; }
  /// What this member can take without any help.
  [[nodiscard]] Bytes free() const { return free_; }
  /// What neither a trim nor an eviction would give.
  [[nodiscard]] Bytes immovable() const;
  /// By how much the members hold more than the limit.
  [[nodiscard]] Bytes excess() const { return all_.held - limit_; }
  [[nodiscard]] Bytes inPages(Bytes bytes) const {
    return (atLeastZero(bytes) + memory_.page - 1) / memory_.page * memory_.page;
  }
  [[nodiscard]] bool freshFor(Ticket ticket) const;
  [[nodiscard]] bool hasTurn(const Evictable& model) const {
    return model.turn.priority >= priority_;
  }
  /// Whether its last try was refused, and there has been no more room since.
  [[nodiscard]] bool isRefused(const Waiter& waiter) const;
  /// What is free, scattered or not, and what the model has.
  [[nodiscard]] Bytes roomWith(EvictableId id) const;

  /// This member's models that could give way, now or once their work has ended.
  [[nodiscard]] std::vector<Candidate> modelsBut(EvictableId id) const;
  /// The one of those with this id, or one with no bytes.
  [[nodiscard]] Candidate model(EvictableId id) const;
  [[nodiscard]] Bytes idleBytesOf(EvictableId id) const;
  [[nodiscard]] std::vector<Candidate> storesBut(EvictableId id) const;
  [[nodiscard]] bool storeEvicts() const { return storeEvicts_; }

  /// Fills in the holdings and the candidates. The model that the row's head needs is no candidate.
  void describe(Row& row, EvictableId headsModel) const;

 private:
  void countModel(EvictableId id, const Evictable& model, Ticket newest);
  void countPeer(const Peer& peer);

  const State& state_;
  const Snapshot& memory_;
  const std::int32_t priority_;
  Holdings own_;
  Holdings others_;
  Holdings all_;
  Bytes claimedByOthers_ = 0;
  Bytes limit_;
  Bytes capacity_ = 0;
  Bytes free_ = 0;
  bool storeEvicts_ = false;
  std::vector<Candidate> models_;  ///< In order of their ids.
  std::vector<Candidate> stores_;
};

}  // namespace vrampool::scheduler
