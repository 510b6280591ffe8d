// What a client asks of a pool's queue, what it gets back, and one try at giving it.
#pragma once

#include <exception>
#include <vector>

#include "pool/pool.h"
#include "scheduler/request.h"

namespace vrampool {

using scheduler::Cause;
using scheduler::EvictableId;
using scheduler::Kind;
using scheduler::Ticket;

struct Submission {
  /// The queue sets its bytes, its owner, and what it says of its parent but the ticket.
  scheduler::Request request;
  std::vector<Size> sizes{};
  StreamId stream = kDefaultStream;
  BudgetId within = kNoBudget;  ///< The budget of the work that it is asked for in.

  [[nodiscard]] Size totalBytes() const;
  [[nodiscard]] BudgetRequest budgetOf(Size bytes) const;
};

/// What the owner of a model or a store is asked or told.
struct Notice {
  enum class Type : std::uint8_t {
    None,
    Load,    ///< Answer with endLoad(). The outcome has the load's ticket and budget.
    Unload,  ///< Answer with endUnload(). The error says why the model cannot sleep, if so.
    Slept,
    Woke,
    StayedAwake,
    Evict,  ///< Answer with endEviction().
    Try,    ///< Bring in the tensors of the outcome's ticket, and answer with endTry().
  };
  Type type = Type::None;
  EvictableId id = scheduler::kNoEvictable;
  double amount = 0;  ///< The milliseconds that a move took, or the bytes to evict.
};

/// How a request ended, or else a notice. Its client owns the buffers or the budget.
struct Outcome {
  Ticket ticket = 0;
  std::vector<Allocation> buffers{};
  BudgetId budget = kNoBudget;
  /// After a timeout, the OutOfMemory of the request that held the line up, if that lacked room.
  std::exception_ptr error{};
  bool timedOut = false;
  std::size_t waitersAhead = 0;
  Cause cause = Cause::None;
  Notice notice{};
};

/// Puts the buffers, or a budget of `bytes`, in `outcome` if they fit.
bool tryToGrant(Pool& pool, const Submission& submission, Size bytes, Blocking blocking,
                Outcome& outcome);
/// The buffer, if it needs no wait for the device. Otherwise only Pool::tryAlloc() can tell whether
/// it fits.
Allocation tryAllocAtOnce(Pool& pool, const Request& request);
/// Undoes a grant that nobody waits for any more.
void giveBack(Pool& pool, const Outcome& outcome) noexcept;

}  // namespace vrampool
