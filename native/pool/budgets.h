// Opening and closing budgets, and lending the bytes of one to the work inside it.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

/// A budget for running work takes its memory at once, as a reservation. One for resident buffers
/// is only a promise of bytes, since those buffers go to the model's arena.
///
/// A budget stays open while it has users, and a borrower is a user of its lender. So the pointers
/// to a lender and to a payer never dangle.
class Budgets {
 public:
  /// Is a user of a budget, if there is one, while a call lets go of the lock.
  class Use {
   public:
    Use(LockedPool& locked, Budget* budget) : locked_(locked), budget_(budget) {
      if (budget != nullptr) budget->users++;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (budget_ != nullptr && !locked_.closed()) Budgets(locked_).dropUser(*budget_);
    }

   private:
    LockedPool& locked_;
    Budget* const budget_;
  };

  explicit Budgets(LockedPool& locked) : locked_(locked), quota_(locked->quota) {}

  /// kNoBudget if it does not fit now. This alone may let go of the lock.
  BudgetId open(const BudgetRequest& request);
  /// Returns its peak, or 0 if it has ended.
  Size release(BudgetId id) noexcept;
  void releaseAllOf(OwnerId owner) noexcept;

  /// Whom the budget's bytes would count against.
  [[nodiscard]] Account accountOf(const BudgetRequest& request) const;
  [[nodiscard]] BudgetFigures figures(BudgetId id) const;
  /// For a request that found no room: the work needs `size` more than it has.
  void noteWanted(Budget& budget, Size size) const noexcept;

 private:
  [[nodiscard]] Budget describe(const BudgetRequest& request) const;
  [[nodiscard]] Budget* lenderFor(const BudgetRequest& request, Size size) const;
  [[nodiscard]] bool admits(const Budget& asked) const;
  [[nodiscard]] bool canPromise(const Budget& asked) const;
  Reservation* openReservation(const Budget& asked);
  bool fill(Reservation& reservation, Size bytes);
  void dropUser(Budget& budget) noexcept;
  void record(const Budget& budget, TraceOp op) const;

  LockedPool& locked_;
  Quota& quota_;
};

}  // namespace vrampool
