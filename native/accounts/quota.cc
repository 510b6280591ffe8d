#include "accounts/quota.h"

namespace vrampool {

void Quota::setLimit(Size bytes) {
  if (bytes < limit_) allowExcess();
  limit_ = bytes;
}

bool Quota::tagAdmits(Size size, const Account& account) const {
  const Share share = shareOf(tags_, account.tag);
  if (share.limit == 0) return true;
  const bool sameTag = account.payer != nullptr && account.payer->tag == account.tag;
  const Size taken = ledger_.heldBy(account.tag) + share.undrawn;
  return size <= (sameTag ? account.payer->undrawnByTag() : 0) + excess(share.limit, taken);
}

bool Quota::modelAdmits(Size size, const Account& account) const {
  const Share share = shareOf(models_, account.model);
  if (share.limit == 0) return true;
  const Ledger::ModelTotals totals = ledger_.modelTotals(account.model);
  const Size taken = totals.resident() + totals.running + share.undrawn;
  const bool sameModel = account.payer != nullptr && account.payer->model == account.model;
  return size <= (sameModel ? account.payer->undrawn() : 0) + excess(share.limit, taken);
}

bool Quota::couldAdmit(Size size, const Account& account) const {
  const Size tagLimit = tagShare(account.tag).limit;
  const Size modelLimit = modelShare(account.model).limit;
  const Size resident = ledger_.modelTotals(account.model).resident();
  return size <= limit_ && (tagLimit == 0 || size <= tagLimit) &&
         (modelLimit == 0 || size <= excess(modelLimit, resident));
}

void Quota::setTagLimit(TagId tag, Size bytes) {
  Share& share = prepare(tags_, tag);
  if (bytes != 0) limitedTags_.insert(tag);
  if (bytes == 0) limitedTags_.erase(tag);
  shares_ = shares_ - (share.limit != 0 ? 1 : 0) + (bytes != 0 ? 1 : 0);
  share.limit = bytes;
}

void Quota::setModelLimit(ModelId model, Size bytes) { prepare(models_, model).limit = bytes; }

Budget* Quota::findBudget(BudgetId id, Size size) {
  if (id != kThreadsBudget) {
    const auto found = id == kNoBudget ? budgets_.end() : budgets_.find(id);
    return found == budgets_.end() ? nullptr : &found->second;
  }
  const auto merit = [&](const Budget& budget) {
    return std::make_pair(budget.undrawn() >= size, budget.undrawn());
  };
  Budget* best = nullptr;
  for (auto& [key, budget] : budgets_) {
    const bool usable = budget.kind == BudgetKind::Admit && budget.model == kNoModel &&
                        budget.thread == std::this_thread::get_id() && budget.undrawn() > 0;
    if (usable && (best == nullptr || merit(budget) > merit(*best))) best = &budget;
  }
  return best;
}

void Quota::count(const Budget& budget, Size sign) noexcept {
  const bool resident = budget.resident();
  const auto add = [&](Share& share, Size undrawn, Size drawn) {
    share.undrawn += sign * undrawn;
    if (!resident)
      (budget.kind == BudgetKind::Tally ? share.tallied : share.running) += sign * drawn;
  };
  add(all_, budget.undrawn(), budget.drawn);
  add(tags_[budget.tag], budget.undrawnByTag(), budget.drawnByTag);
  add(models_[budget.model], budget.undrawn(), budget.drawn);
  if (resident) promised_ += sign * budget.undrawn();
  const auto one = static_cast<std::uint32_t>(sign);
  const bool lease = budget.kind == BudgetKind::Lease || budget.kind == BudgetKind::ResidentLease;
  shares_ += one;
  if (budget.holdsModel()) models_[budget.model].holds += one;
  if (budget.holdsModel() && lease) models_[budget.model].leases += one;
}

void Quota::draw(Budget& budget, TagId tag, Size change) noexcept {
  count(budget, kMinus);
  budget.drawn += change;
  budget.peakDrawn = std::max(budget.peakDrawn, budget.drawn);
  if (tag == budget.tag) budget.drawnByTag += change;
  count(budget, 1);
}

Budget& Quota::openBudget(const Budget& budget) {
  prepare(tags_, budget.tag);
  prepare(models_, budget.model);
  do {
    lastId_ = lastId_ % (kThreadsBudget - 1) + 1;
  } while (budgets_.count(lastId_) != 0);
  Budget& added = budgets_.emplace(lastId_, budget).first->second;
  added.id = lastId_;
  added.payer = &added;
  count(added, 1);
  return added;
}

void Quota::closeBudget(const Budget& budget) noexcept {
  count(budget, kMinus);
  budgets_.erase(BudgetId{budget.id});
}

}  // namespace vrampool
