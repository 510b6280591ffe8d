// What a request asks of a pool, and one try at giving it.
#pragma once

#include <cstdint>
#include <exception>
#include <vector>

#include "pool/pool.h"

namespace vrampool {

/// Numbers requests in order of arrival, from 1.
using Ticket = std::uint64_t;

/// Names something that finds memory for its requests itself: a tiered store.
using ProviderId = std::uint64_t;
constexpr ProviderId kNoProvider = 0;

enum class Want : std::uint8_t {
  Buffers,  ///< All of them at once.
  Budget,
  Lease,
  ResidentLease,
  // The rest are errands. They end once they are done, and get nothing.
  Sleep,
  Unload,
  Room,  ///< Idle models make this much more room. With 0, any models get the pool under its limit.
};

struct Demand {
  /// A lease without one gets the size that its model has learned.
  std::vector<Size> sizes;
  Want want = Want::Buffers;
  StreamId stream = kDefaultStream;
  TagId tag = kNoTag;
  /// A request from admitted work is tried on its budget, ahead of the line.
  BudgetId within = kNoBudget;
  /// It times out as soon as it is known that it would have to wait.
  bool impatient = false;
  /// With one, the request only keeps a place in line, and any `within` says that it is nested.
  ProviderId provider = kNoProvider;
  ModelId model = kNoModel;
  /// It fails unless running work or a model could make room.
  bool retrying = false;

  [[nodiscard]] bool isLease() const { return want == Want::Lease || want == Want::ResidentLease; }
  [[nodiscard]] bool isErrand() const { return want >= Want::Sleep; }
  [[nodiscard]] Size totalBytes() const;
  [[nodiscard]] BudgetRequest asRequest(OwnerId owner) const;
};

/// What the thread that defined a model is asked or told.
struct ModelEvent {
  enum class Kind : std::uint8_t { None, Load, Unload, Slept, Woke, StayedAwake };
  Kind kind = Kind::None;
  ModelId model = kNoModel;
  double milliseconds = 0;
};

/// How a request ended, or else an event. Its client owns the buffers or the budget.
struct Outcome {
  Ticket ticket = 0;
  std::vector<Allocation> buffers;
  BudgetId budget = kNoBudget;
  /// After a timeout, the OutOfMemory of the request that held the line up, if the pool refused it.
  std::exception_ptr error;
  bool timedOut = false;
  std::size_t waitersAhead = 0;
  ModelEvent event;
};

/// Puts the buffers or the budget in `outcome`, if they fit.
bool tryToGrant(Pool& pool, const Demand& demand, OwnerId owner, Blocking blocking,
                Outcome& outcome);
/// The buffer, if it needs no wait for the device. Otherwise
/// only Pool::tryAlloc() can tell whether it fits.
Allocation tryAllocAtOnce(Pool& pool, const Request& request);
/// Undoes a grant that nobody waits for any more.
void giveBack(Pool& pool, const Outcome& outcome) noexcept;

}  // namespace vrampool
