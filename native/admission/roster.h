// Who waits in a pool's queue, for which client, and how each wait has ended.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "admission/lines.h"
#include "admission/others.h"
#include "config/settings.h"

namespace vrampool {

using Clock = std::chrono::steady_clock;

struct QueueStats {
  std::uint64_t depth = 0;
  std::uint64_t peakDepth = 0;
  std::uint64_t limit = kDefaultQueueLimit;
  Size waitingBytes = 0;
  std::uint64_t admitted = 0;
  std::uint64_t waits = 0;  ///< Admitted requests that had to wait.
  double totalWaitMs = 0;
  double maxWaitMs = 0;
  std::uint64_t timedOut = 0;
  std::uint64_t aborted = 0;
  std::uint64_t rejected = 0;
};

/// How the statistics count a request that leaves the queue. Failed ones are not counted.
enum class Fate : std::uint8_t { Admitted, AdmittedAfterWait, TimedOut, Aborted, Rejected, Failed };

/// What is to become of a waiter that cannot be granted now.
enum class Prospect : std::uint8_t {
  Coming,      ///< Running work or a model will make room.
  Elsewhere,   ///< It waits for something that others do not take from it.
  Hopeless,    ///< Only frees that nobody has promised could help.
  Impossible,  ///< The models that cannot leave take too much.
};

struct Waiter {
  OwnerId client = kNoOwner;
  Demand demand;
  Place place;
  bool learned = false;  ///< Its size is its model's.
  Clock::time_point since = Clock::now();
  bool waited = false;  ///< It counts against the limit.

  // As of its latest try.
  std::optional<Size> need{};  ///< With its model. 0 if it waits for that alone.
  Prospect prospect = Prospect::Elsewhere;
  std::optional<Size> leastSettled{};
  bool stuck = false;
  Wish wish{};  ///< Of the other members of a group.

  /// Work that holds a budget waits for it, and would do so for ever if it were hopeless.
  [[nodiscard]] bool holdsUpWork() const {
    return place.within != kNoBudget && place.apart != 0 && demand.want != Want::Room;
  }
};

/// Every method but wakeWaiting() needs the queue's mutex.
class Roster {
 public:
  /// Asks a client to collect soon. It runs on any thread, maybe with the pool locked.
  using Wake = std::function<void()>;

  explicit Roster(std::function<void(const Waiter&)> onRemove) : onRemove_(std::move(onRemove)) {}

  void join(OwnerId client, Wake wake);
  /// Drops its waiters too.
  void leave(OwnerId client) noexcept;
  void wakeWaiting() noexcept;
  void tell(OwnerId client, Outcome outcome);
  std::vector<Outcome> collect(OwnerId client);
  BudgetId collectAlone(OwnerId client, Ticket ticket);

  /// `work` is the budget that it comes from.
  Waiter& add(OwnerId client, Demand demand, const BudgetFigures& work);
  [[nodiscard]] Waiter* find(Ticket ticket);
  [[nodiscard]] const Waiter& at(Ticket ticket) const { return waiters_.at(ticket); }
  /// Counts it against the limit. False if the queue is full, unless it waits `anyway`.
  bool letWait(Waiter& waiter, bool anyway);
  void move(Waiter& waiter, const Place& place);
  /// The caller's own client is not woken.
  void end(Waiter& waiter, Fate fate, Outcome outcome, OwnerId caller);
  void remove(const Waiter& waiter, Fate fate) noexcept;

  [[nodiscard]] Ticket lastTicket() const { return lastTicket_; }
  /// The waiters that hold up work.
  [[nodiscard]] const std::set<Ticket>& holdingUp() const { return holdingUp_; }
  /// By budget, how many of the pool's other waiters are within it.
  [[nodiscard]] const std::map<BudgetId, std::size_t>& othersWithin() const {
    return othersWithin_;
  }
  [[nodiscard]] std::vector<Ticket> onStream(StreamId stream) const;
  void notePeak() { stats_.peakDepth = std::max<std::uint64_t>(stats_.peakDepth, waiters_.size()); }
  void setLimit(std::size_t waiters) { stats_.limit = waiters; }
  [[nodiscard]] QueueStats stats() const;

  Lines lines;

 private:
  struct Client {
    Wake wake;
    std::atomic<std::size_t> waiting{0};
    /// Has room for an outcome of every waiter, so that nothing granted is ever lost.
    std::vector<Outcome> outcomes;

    void makeRoomForOutcome();
  };

  void countNested(const Waiter& waiter);
  void uncountNested(const Waiter& waiter) noexcept;

  std::function<void(const Waiter&)> onRemove_;
  /// Taken after the pool's lock. Changing `clients_` takes it too.
  std::mutex wakeMutex_;
  std::map<OwnerId, Client> clients_;
  std::map<Ticket, Waiter> waiters_;
  std::set<std::pair<StreamId, Ticket>> byStream_;
  std::set<Ticket> holdingUp_;
  std::map<BudgetId, std::size_t> othersWithin_;
  std::size_t countedInLimit_ = 0;
  Ticket lastTicket_ = 0;
  QueueStats stats_;
};

}  // namespace vrampool
