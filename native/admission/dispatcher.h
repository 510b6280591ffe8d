// Tries a queue's waiters in their order, and decides who waits, who passes and who fails.
#pragma once

#include <condition_variable>
#include <deque>

#include "admission/standstill.h"
#include "admission/turns.h"

namespace vrampool {

/// Every method but noteRoom() needs the queue's mutex. `caller` is the client whose thread this
/// is.
class Dispatcher {
 public:
  Dispatcher(Pool& pool, std::mutex& mutex, Roster& roster, ModelMover& mover);

  void add(Waiter& waiter, OwnerId caller);
  void expire(Waiter& waiter, OwnerId caller);
  /// For a waiter whose enclosing work has ended.
  void unnest(Waiter& waiter);
  void remove(const Waiter& waiter) noexcept;

  /// There may be room for requests that were refused.
  void noteRoom() noexcept;
  void serve(OwnerId caller);
  void serveInBackground() noexcept;

  /// The waiter whose try runs in the background, because it waits for the device.
  [[nodiscard]] const std::optional<Waiter>& slowTry() const { return slow_; }
  /// Lets go of the mutex until no such try of the client runs, or of any with kNoOwner.
  void awaitSlowTry(std::unique_lock<std::mutex>& lock, OwnerId client);
  [[nodiscard]] std::optional<Clock::time_point> deadline() const { return standstill_.deadline(); }
  Turns& turns() { return turns_; }

 private:
  enum class Verdict : std::uint8_t { Ended, OwnLimit, OwnBuffers, NoRoom, WouldBlock };

  void advance(OwnerId caller);
  bool overdue(Waiter& waiter) { return standstill_.overdue(waiter, turns_.elsewhere().held); }
  bool tryNext(OwnerId caller);
  bool tryPasser(const Waiter& blocker, OwnerId caller);
  bool tryOne(Waiter& waiter, OwnerId caller, bool passing);
  bool tryGrant(Waiter& waiter, OwnerId caller, bool passing);
  Verdict tryInPool(const Waiter& waiter, Blocking blocking, Outcome& outcome);
  void runSlowTry(bool passing) noexcept;
  void apply(Verdict verdict, Waiter& waiter, Outcome outcome, OwnerId caller, bool passing);
  Prospect prospectOf(Waiter& waiter, Verdict verdict, bool passing);
  void keepWaiting(Waiter& waiter, Prospect prospect, OwnerId caller, bool byOwnLimit = false);
  bool breakDeadlock(OwnerId caller);
  void decide(Waiter& waiter, OwnerId caller);
  void timeOut(Waiter& waiter, OwnerId caller);

  Pool& pool_;
  std::mutex& mutex_;
  Roster& roster_;
  Lines& lines_ = roster_.lines;
  ModelMover& mover_;
  Turns turns_;
  Standstill standstill_;

  /// New and expired requests. Whether they have to wait is known only while no try runs.
  std::deque<Ticket> undecided_;
  std::atomic<bool> room_{false};
  /// The pool has just refused this request, and only leases may pass it.
  Ticket blocker_ = 0;
  /// The nested waiters that room is coming for, which hold up ordinary ones in the same way.
  std::set<Ticket> nestedBlockers_;
  std::optional<Waiter> slow_;  ///< A copy.
  std::condition_variable slowEnded_;
};

}  // namespace vrampool
