// Everything that the scheduler knows, and the changes that keep its parts in agreement.
#pragma once

#include <algorithm>
#include <set>

#include "scheduler/history.h"
#include "scheduler/protocol.h"

namespace vrampool::scheduler {

/// Waiters with the same key are served in order of rank, so only the first needs a look.
struct LineKey {
  EvictableId evictable = kNoEvictable;
  TagId tag = kNoTag;
  bool nested = false;
  bool hidden = false;
  Ticket apart = 0;  ///< The ticket of a waiter that has a line to itself.

  bool operator<(const LineKey& other) const {
    return std::tie(evictable, tag, nested, hidden, apart) <
           std::tie(other.evictable, other.tag, other.nested, other.hidden, other.apart);
  }
};

/// One of a waiter's timers.
enum class Countdown : std::uint8_t { Off, Running, Over };

struct Waiter {
  Request request;
  Rank rank;
  std::optional<LineKey> line{};  ///< None while it is stalled.
  Cause cause = Cause::None;

  bool waited = false;   ///< It is known that it must wait for room.
  bool counted = false;  ///< Against the queue's limit.
  bool continues =
      false;            ///< It is the next lease of a stream, which a full queue does not refuse.
  bool trying = false;  ///< Its Grant is being carried out.
  /// A try stands for as long as State::epoch does, so a refusal needs no forgetting.
  std::uint64_t triedIn = 0;
  Bytes freeThen = -kUnbounded;         ///< The least since. A try says nothing about more room.
  Bytes lack = 0;                       ///< As its last refusal gave it.
  std::optional<Bytes> lackedBeyond{};  ///< What was free at the first look after that refusal.
  std::optional<Bytes> roomThen{};      ///< For a lease: Supply::roomWith at its last try.
  std::uint64_t refusedIn = 0;          ///< State::progress when that try was refused, if it was.

  /// It has had a last try on its parent's budget. Each may cost a swap, so it gets only one.
  bool triedParent = false;
  /// It has had to wait for blocked work. Newcomers could block too, so none passes it again.
  bool drains = false;
  /// How often others have been allowed to pass it. Each time doubles its patience.
  std::uint8_t passed = 0;
  Countdown patience = Countdown::Off;
  Countdown giveUp = Countdown::Off;
  Bytes margin = -kUnbounded;  ///< The closest that it has come, since its patience began.
  Bytes marginThen = 0;        ///< The same, as its timer was set.
  Ticket newestThen = 0;       ///< The newest request at that time.
  Bytes revivesAt = 0;         ///< While it is stalled, a smaller margin is known not to be enough.

  /// How often it has stopped counting on its passers so far. Other waiters lose count of theirs
  /// then, so the first times that it holds the line in vain are not enough.
  [[nodiscard]] std::size_t writeOffs() const { return std::max(passed - 2, 0); }
  [[nodiscard]] bool nested() const { return request.parent != 0; }
};

/// A granted budget, lease or use, or a load or an unload.
struct Work {
  Rank rank;
  OwnerId owner = kNoOwner;
  EvictableId evictable = kNoEvictable;  ///< It cannot leave meanwhile.
  Bytes bytes = 0;
  Ticket parent = 0;
  bool hidden = false;
  bool alone = false;
  bool resident = false;
  bool streaming = false;
  bool borrowed = false;  ///< It runs on its parent's budget.
  std::size_t waits = 0;  ///< The waiters nested in it, at any depth. With any, it is blocked.
  std::set<Ticket> children{};
  std::set<Ticket> waiters{};  ///< Those nested directly in it.
};

enum class Phase : std::uint8_t {
  Unloaded,
  Loading,
  Loaded,  ///< Awake or asleep, as its footprint says. A store is in this phase or the next.
  Evicting,
  Restoring,
  Unloading,
  Clearing,
};

/// A model that has just come lends the place of the request that brought it to its other leases.
struct Turn {
  Rank rank;
  std::int32_t priority = 0;
  bool streaming = false;
  Ticket upTo = 0;    ///< The last lease that has that place.
  bool open = false;  ///< All newcomers have it too.
  bool lingering = false;
};

struct Evictable {
  Definition definition;
  Phase phase = Phase::Unloaded;
  bool removed = false;
  bool cleared = false;   ///< A Clear has begun since its removal.
  Footprint footprint{};  ///< A store's has its idle tensors as present.
  Bytes target = 0;       ///< An Evict or a Restore ends when this much is present.

  std::set<Ticket> leases{};  ///< The work that holds it.
  std::size_t blocked = 0;    ///< How much of that is blocked.
  std::size_t waiting = 0;    ///< Leases or uses.
  std::size_t streams = 0;    ///< Streams whose next lease is yet to be asked for.

  /// It could not be saved, and that is not tried again until a later request than this has come.
  Ticket failedUpTo = 0;
  bool failedForRoom = false;    ///< An unload may work instead.
  std::uint64_t restoredIn = 0;  ///< The epoch in which its last Restore began.
  Bytes loadedBytes = 0;         ///< What its last load took. The next may take less.
  Bytes loadNeeds = 0;           ///< A load that was refused needs at least this much.

  std::array<RecentPeaks, 2> peaks{};  ///< Of its ordinary and its resident leases.
  History history{};
  Turn turn{};

  [[nodiscard]] bool awake() const { return phase == Phase::Loaded && !footprint.asleep; }
  [[nodiscard]] bool failedFor(Ticket ticket) const {
    return failedUpTo != 0 && ticket <= failedUpTo;
  }
  [[nodiscard]] bool asleep() const { return phase == Phase::Loaded && footprint.asleep; }
  /// What its eviction has still to take of a model.
  [[nodiscard]] Bytes leaving() const {
    const bool leaves = phase == Phase::Evicting && !definition.store;
    return leaves ? std::max<Bytes>(footprint.present - target, 0) : 0;
  }
  /// What its Restore has still to bring.
  [[nodiscard]] Bytes arriving() const {
    return std::clamp<Bytes>(target - footprint.present, 0, footprint.absent);
  }
  [[nodiscard]] RecentPeaks& peaksOf(bool resident) { return peaks[resident ? 1 : 0]; }
  [[nodiscard]] const RecentPeaks& peaksOf(bool resident) const { return peaks[resident ? 1 : 0]; }
};

/// A plain value: it can be copied, and nothing in it refers to the outside.
struct State {
  std::map<Ticket, Waiter> waiters;
  std::map<LineKey, std::set<Rank>> lines;
  /// Waiters that only frees could help, and whose patience is over. They hold up nobody.
  std::set<Ticket> stalled;
  std::set<Ticket> nested;
  /// New and expired waiters. Whether they have to wait is not known yet.
  std::set<Ticket> undecided;
  std::size_t queueLimit = 1024;
  std::size_t counted = 0;
  std::size_t passed = 0;
  std::size_t writeOffs = 0;       ///< The sum of the waiters'.
  std::size_t talliesInGroup = 0;  ///< tallies() for all members, as of the last decision.
  std::size_t tries = 0;
  Ticket newest = 0;
  Ticket overdueUpTo = 0;  ///< These have waited beside a head whose patience ran out.
  Ticket front = 0;        ///< The waiter that holds up the others, as of the last decision.

  std::map<Ticket, Work> works;
  std::map<Ticket, Bytes> budgets;  ///< The work that has any bytes.
  std::size_t blockedWork = 0;
  Bytes blockedBytes = 0;
  std::size_t visibleWork = 0;
  std::size_t aloneWork = 0;
  Ticket probe = 0;  ///< The one running lease whose size is unknown.

  std::map<EvictableId, Evictable> evictables;
  std::size_t stores = 0;

  Snapshot memory;
  /// Rises whenever a try that was refused might succeed.
  std::uint64_t epoch = 1;
  /// The same for uses. Their own tries free tensors, so frees do not count for them.
  std::uint64_t useEpoch = 1;
  /// Rises when work ends or others' memory changes. Unlike the epoch, it ignores models' moves.
  std::uint64_t progress = 1;
  bool trimming = false;
  Bytes trimsTo = 0;
  std::uint64_t trimFailedIn = 0;
  bool polling = false;  ///< The timer is set.
  bool polled = false;   ///< It has fired since the last decision.
  bool overLimit = false;
  /// The model whose decode overdrew the limit. It does not leave to repay that, since it could not
  /// come back.
  EvictableId debtor = kNoEvictable;
  Row row;

  /// If so, no event calls for a decision until the next request comes.
  [[nodiscard]] bool quiet() const {
    const bool toPublish = row.contends() || aloneWork > 0 || probe != 0;
    return waiters.empty() && !overLimit && !(memory.grouped && toPublish);
  }

  /// It is 0 unless passers' buffers must be counted, and rises when that count must begin again.
  [[nodiscard]] std::size_t tallies() const { return passed > 0 ? 1 + writeOffs : 0; }
  /// The model that does not give way to a request for room.
  [[nodiscard]] EvictableId sparedBy(const Request& request) const {
    return request.reach == Reach::Idle && request.parent == 0 ? debtor : kNoEvictable;
  }

  /// Whether the pool has cache that it could not release just now.
  [[nodiscard]] bool trimFailed() const { return trimFailedIn == epoch && memory.held > trimsTo; }

  // Waiters.
  Waiter& addWaiter(const Request& request);
  void removeWaiter(const Waiter& waiter);
  /// Puts it in the line that it now belongs in, or with `apart` in one of its own.
  void enqueue(Waiter& waiter, bool apart = false);
  void stall(Waiter& waiter);
  /// The first of the line that it is in.
  [[nodiscard]] const Waiter& headOf(const Waiter& waiter) const;
  /// Whether it is a lease of a model that is on its way in or out.
  [[nodiscard]] bool isMoving(const Request& request) const;
  /// The budget that it is to get.
  [[nodiscard]] Bytes sizeOf(const Request& request) const;
  /// The part of that which its parent's budget does not cover.
  [[nodiscard]] Bytes ownBytesOf(const Request& request) const;
  /// Whether the work around it has all that it needs.
  [[nodiscard]] bool isCovered(const Request& request) const;
  [[nodiscard]] bool isProbe(const Request& request) const;
  /// Whether it is hidden, and there is work that may be waiting for it.
  [[nodiscard]] bool mayBeAwaited(const Request& request) const {
    return request.hidden && visibleWork > 0;
  }
  /// Whether `work`, or work around it, holds the evictable.
  [[nodiscard]] bool holds(Ticket work, EvictableId id) const;

  // Work.
  /// Whether any waits for a free that nobody has promised. Such work holds up nobody.
  [[nodiscard]] bool hasStalledWork() const;
  void startWork(Ticket ticket, Work work);
  void endWork(Ticket ticket);

 private:
  void leaveLine(Waiter& waiter);
  void countWait(Ticket work, bool begins);
  void countBlocked(const Work& work, bool blocked);
};

}  // namespace vrampool::scheduler
