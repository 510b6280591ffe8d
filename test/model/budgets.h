// What a pool's budgets should do, worked out from the calls that were made on it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "pool/pool.h"

namespace vrampool::test {

/// Throws std::logic_error unless it holds.
void expect(bool holds, const char* what);

class Budgets {
 public:
  struct Work {
    BudgetId id = kNoBudget;
    BudgetRequest request;  ///< With what it inherits, and its true size.
    bool resident = false;
    int users = 1;
    std::shared_ptr<Work> lender;
    std::shared_ptr<Work> outer;
    Work* payer = this;
    Size lent = 0;
    Size drawn = 0;
    std::map<Size, Size> suballocations;  ///< From offset to end.
    Size peak = 0;
    bool outgrown = false;
    Address base = 0;  ///< Once a buffer has shown it.

    [[nodiscard]] Size kept() const { return lender ? 0 : request.bytes; }
    [[nodiscard]] Size undrawn() const { return excess(kept(), drawn); }
  };

  /// Where a request lies in its work, and in the work around that.
  struct Placement {
    std::shared_ptr<Work> work;
    Size size = 0;
    std::map<Work*, Size> offsets;
    /// It lies within the memory that its budget has kept, so nothing may refuse it.
    bool inside = false;
    bool scoped = false;  ///< Otherwise it may be put beside that memory.
  };

  explicit Budgets(Pool& pool) : pool_(pool) {}

  // These make the call too.
  BudgetId open(const BudgetRequest& request);
  void release(BudgetId id);

  /// Before the request is made.
  Placement place(const Request& request);
  void commit(const Placement& placement, Address address) const;
  static void giveBack(const Placement& placement);
  /// Once it is refused, or is freed and no copy uses it.
  static void unplace(const Placement& placement);

  /// Those that have not been released.
  [[nodiscard]] const std::vector<BudgetId>& ids() const { return ids_; }
  /// One that keeps nothing, if the budget has ended.
  [[nodiscard]] const Work& at(BudgetId id) const;
  [[nodiscard]] Size undrawn() const;
  [[nodiscard]] std::uint32_t leasesOf(ModelId model) const;
  void audit() const;

 private:
  template <class Wanted>
  std::shared_ptr<Work> nearest(BudgetId id, const Wanted& wanted) const;
  [[nodiscard]] std::shared_ptr<Work> lenderFor(const BudgetRequest& request) const;
  void dropUser(Work& work);

  Pool& pool_;
  std::map<BudgetId, std::shared_ptr<Work>> works_;
  std::vector<BudgetId> ids_;
};

}  // namespace vrampool::test
