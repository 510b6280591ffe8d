// One look at the heads of all lines, in order: who is held back by whom, and who gathers room.
#pragma once

#include "scheduler/assess.h"
#include "scheduler/plan.h"

namespace vrampool::scheduler {

/// What a rule has done.
enum class Effect : std::uint8_t {
  None,
  Changed,  ///< The queue is another, so the pass begins again.
  Acted,    ///< The figures are out of date.
};

/// What a waiter closes to those behind it in this pass.
enum class Gate : std::uint8_t {
  Tag,      ///< Its tag's limit.
  Model,    ///< The model that a command waits for.
  Store,    ///< The store that a use is first in.
  Tensors,  ///< The same, if that use must wait for the store's running uses.
};

class Pass {
 public:
  Pass(State& state, Actions& actions);

  [[nodiscard]] State& state() const { return state_; }
  [[nodiscard]] Actions& actions() const { return actions_; }
  [[nodiscard]] const Supply& supply() const { return supply_; }
  /// The first waiter of each line.
  [[nodiscard]] const std::vector<Waiter*>& heads() const { return heads_; }
  [[nodiscard]] const std::optional<Gathering>& gathering() const { return gathering_; }

  /// Whether running work, or a blocked thread, may be waiting for it. No barrier holds it.
  [[nodiscard]] bool isAwaited(const Waiter& waiter) const;
  [[nodiscard]] bool isBehindSoftBarrier(const Waiter& waiter, const Rank& rank) const {
    return !isAwaited(waiter) && soft_ < rank;
  }
  [[nodiscard]] bool isBehindHardBarrier(const Waiter& waiter, const Rank& rank) const {
    return !isAwaited(waiter) && hard_ < rank;
  }
  [[nodiscard]] bool takesKeptRoom(Bytes need) const {
    return need > 0 && kept_ > 0 && need + kept_ > supply_.free();
  }
  /// Whether it would lie in this member's reserve, which no other member's waiter could have.
  [[nodiscard]] bool fitsReserve(Bytes need) const {
    return front_ == 0 && supply_.own().used + need <= state_.memory.reserve;
  }
  /// Such a lease keeps its place, but holds up nobody.
  [[nodiscard]] bool waitsForModel(const Request& request) const;
  [[nodiscard]] bool isClosed(Gate gate, std::uint16_t id) const {
    return closed_.count({gate, id}) != 0;
  }

  // Each of these settles one waiter for this pass.
  Effect start(Waiter& waiter, Bytes restoresAtMost = kUnbounded);
  static Effect wait(Waiter& waiter, Cause cause);
  /// For a waiter that gathers nothing now, but whose room later ones must not take.
  Effect holdLine(Waiter& waiter, const Rank& rank, Cause cause);
  /// For a waiter behind another. Members that come later must not take its place.
  Effect follow(Waiter& waiter, const Rank& rank);
  Effect gather(Waiter& waiter, const Rank& rank, const Assessment& found);
  /// It fails, unless it can do with less.
  Effect refuse(Waiter& waiter, Failure failure, Bytes need);

  /// Drops a size that only the past suggests. False if there is none.
  bool dropEstimate(Waiter& waiter);
  void raiseHardBarrier(const Rank& rank);
  /// For a grant that takes time, and that the figures do not show yet.
  void keepRoom(Bytes bytes);
  void close(Gate gate, std::uint16_t id) { closed_.insert({gate, id}); }
  /// Does this member's part for the first of the others' heads, if that comes before `rank`.
  Effect serveRemoteHead(const Rank& rank);
  Effect trimTo(Bytes keep);
  /// Tells the others that none of this member's nested waiters can go on.
  void declareStuck(Ticket youngest);
  /// Ends a pass in which no rule has had an effect.
  void finish();

 private:
  Supply survey();
  Effect beginWake(Waiter& waiter, Bytes need, const Plan& plan);
  /// Those with a higher priority than `upTo` stay for now.
  Effect evictVictims(std::int32_t upTo = std::numeric_limits<std::int32_t>::max());

  State& state_;
  Actions& actions_;

  // survey() sets these, so they come before the supply.
  std::vector<Waiter*> heads_;
  Row row_;
  Head remote_;  ///< The first of the other members' heads, until its place is reached.
  Rank soft_;
  Rank hard_;
  Bytes kept_ = 0;
  bool probing_ = false;
  const Supply supply_;

  std::optional<Gathering> gathering_;
  Ticket front_ = 0;
  std::set<std::pair<Gate, std::uint16_t>> closed_;
};

}  // namespace vrampool::scheduler
