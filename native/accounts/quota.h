// Whether an account may have more bytes, by the limits of the pool, its tag and its model, and by
// what budgets keep for others.
#pragma once

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "accounts/budget.h"
#include "accounts/ledger.h"

namespace vrampool {

/// Whom a request is for.
struct Account {
  TagId tag = kNoTag;
  ModelId model = kNoModel;
  const Budget* payer = nullptr;
};

/// It counts allocated bytes, and knows nothing of pages. The pool's lock guards it.
class Quota {
 public:
  /// What the open budgets of the pool, a tag or a model add up to.
  struct Share {
    Size limit = 0;
    Size undrawn = 0;
    Size running = 0;          ///< Drawn, and not resident.
    Size tallied = 0;          ///< Drawn on budgets that only count.
    std::uint32_t holds = 0;   ///< Budgets that keep the model from moving.
    std::uint32_t leases = 0;  ///< Those of them that are leases.
  };

  Quota(const Ledger& ledger, Size limit) : ledger_(ledger), limit_(limit) {}

  [[nodiscard]] const Size& limit() const { return limit_; }
  void setLimit(Size bytes);
  /// Whether the pool may hold more than the limit, which was higher once or was overdrawn.
  [[nodiscard]] bool lowered() const { return lowered_; }
  void allowExcess() { shares_ += std::exchange(lowered_, true) ? 0 : 1; }
  /// Whether there is a budget, a tag's limit or an excess. If not, cached memory is within every
  /// limit, and a hit need not ask admits().
  [[nodiscard]] bool divided() const { return shares_ > 0; }

  /// Whether the limits and the budgets of others leave room for `size`.
  [[nodiscard]] bool admits(Size size, const Account& account) const {
    return size <= roomFor(account.payer) && tagAdmits(size, account) && modelAdmits(size, account);
  }
  [[nodiscard]] bool tagAdmits(Size size, const Account& account) const;
  [[nodiscard]] bool modelAdmits(Size size, const Account& account) const;
  /// Whether the limits would admit it once everything but the model's resident buffers was freed.
  [[nodiscard]] bool couldAdmit(Size size, const Account& account) const;
  /// What a request that draws on `payer` may have. A budget keeps its room when the limit is
  /// lowered.
  [[nodiscard]] Size roomFor(const Budget* payer) const {
    const Size own = payer == nullptr ? 0 : payer->undrawn();
    return own + excess(limit_, ledger_.totals().allocated + all_.undrawn);
  }

  /// A limit of 0 is none.
  void setTagLimit(TagId tag, Size bytes);
  void setModelLimit(ModelId model, Size bytes);

  /// Gives it an id, and makes it its own payer.
  Budget& openBudget(const Budget& budget);
  void closeBudget(const Budget& budget) noexcept;
  /// Null unless it is open. kThreadsBudget chooses one for a request of `size`.
  [[nodiscard]] Budget* findBudget(BudgetId id, Size size = 0);
  /// Counts a buffer of `tag` against the budget. A negated `change` gives the bytes back.
  void draw(Budget& budget, TagId tag, Size change) noexcept;
  [[nodiscard]] const std::unordered_map<BudgetId, Budget>& budgets() const { return budgets_; }

  [[nodiscard]] Size undrawn() const { return all_.undrawn; }
  /// What resident budgets have yet to draw. They have no memory for it.
  [[nodiscard]] Size promised() const { return promised_; }
  [[nodiscard]] const Share& total() const { return all_; }
  [[nodiscard]] Share tagShare(TagId tag) const { return shareOf(tags_, tag); }
  [[nodiscard]] Share modelShare(ModelId model) const { return shareOf(models_, model); }
  [[nodiscard]] const std::set<TagId>& limitedTags() const { return limitedTags_; }

 private:
  static Share shareOf(const std::vector<Share>& shares, std::size_t id) {
    return id < shares.size() ? shares[id] : Share{};
  }
  static Share& prepare(std::vector<Share>& shares, std::size_t id) {
    shares.resize(std::max(shares.size(), id + 1));
    return shares[id];
  }
  /// A `sign` of kMinus takes the budget out of the sums.
  void count(const Budget& budget, Size sign) noexcept;

  const Ledger& ledger_;
  Size limit_;
  std::uint32_t shares_ = 0;  ///< The reasons for divided().
  bool lowered_ = false;
  Share all_;
  Size promised_ = 0;
  std::set<TagId> limitedTags_;
  std::vector<Share> tags_;
  std::vector<Share> models_;
  std::unordered_map<BudgetId, Budget> budgets_;
  BudgetId lastId_ = kNoBudget;
};

}  // namespace vrampool
