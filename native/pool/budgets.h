// Opening and closing budgets.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

/// kNoBudget if it does not fit now. It may let go of the lock.
BudgetId openBudget(LockedPool& locked, const BudgetRequest& request);
/// It closes with its last user.
void dropUser(PoolCore& pool, Budget& budget) noexcept;
void releaseBudget(PoolCore& pool, BudgetId id) noexcept;

/// The budget, or the nearest around it, that is not just measuring. Null if there is none.
Budget* admittedWork(Budget* budget);
/// For a request that found no room, with `size` more than the work has.
void noteWanted(const Parts& parts, Budget& budget, Size size) noexcept;
/// What it could lend to work inside it.
Size spareOf(const Budget& budget);
/// What its work has needed at most, with what that stranded.
Size peakOf(const Budget& budget);

/// Keeps a budget open, if there is one, while a call lets go of the lock.
class BudgetUse {
 public:
  BudgetUse(PoolCore& pool, Budget* budget) : pool_(pool), budget_(budget) {
    if (budget != nullptr) budget->users++;
  }
  BudgetUse(const BudgetUse&) = delete;
  BudgetUse& operator=(const BudgetUse&) = delete;
  ~BudgetUse() {
    if (budget_ != nullptr && !pool_.closed) dropUser(pool_, *budget_);
  }

  [[nodiscard]] Budget* get() const { return budget_; }

 private:
  PoolCore& pool_;
  Budget* budget_;
};

}  // namespace vrampool
