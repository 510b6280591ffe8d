// Which work a runtime's allocation is for. A runtime cannot say, so its thread does.
#pragma once

#include <functional>

#include "device/capture_guard.h"
#include "pool/pool.h"

namespace vrampool {

/// The budget that the calling thread works for in this pool, or kNoBudget.
BudgetId callersBudget(const Pool& pool);

/// For a thread that runs no JavaScript. kNoBudget undoes it.
void workFor(const Pool& pool, BudgetId budget);

/// A call into an adapted runtime, on this thread. It may capture graphs, so other threads do not
/// fence meanwhile. Its own allocations may, unless they are unrefusable or on a capturing stream.
class RuntimeCall : private CaptureGuard {
 public:
  /// With `quiet`, no work uses what the call frees.
  explicit RuntimeCall(Pool& pool, bool quiet = false);
  RuntimeCall(const RuntimeCall&) = delete;
  RuntimeCall& operator=(const RuntimeCall&) = delete;
  ~RuntimeCall();

  /// The innermost, if it is for this pool.
  static const RuntimeCall* current(const Pool& pool);

  const CallId id;
  const bool quiet;
  bool finished = false;  ///< Set it once the call has waited for its work.

 private:
  Pool& pool_;
  const RuntimeCall* outer_;
};

/// While it exists, callersBudget() on this thread asks it.
class BudgetFinder {
 public:
  BudgetFinder(const Pool& pool, std::function<BudgetId()> find);
  BudgetFinder(const BudgetFinder&) = delete;
  BudgetFinder& operator=(const BudgetFinder&) = delete;
  ~BudgetFinder();

 private:
  friend BudgetId callersBudget(const Pool& pool);
  const Pool& pool_;
  std::function<BudgetId()> find_;
  BudgetFinder* next_;
};

}  // namespace vrampool
