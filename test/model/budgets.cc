#include "model/budgets.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace vrampool::test {
namespace {

using Work = Budgets::Work;

bool measures(const Work& work) { return work.request.kind == BudgetKind::Measure; }
bool any(const Work& /*work*/) { return true; }

Work* admitted(Work* work) {
  while (work != nullptr && measures(*work)) work = work->lender.get();
  return work;
}

Size topOf(const Work& work) {
  return work.suballocations.empty() ? 0 : work.suballocations.rbegin()->second;
}

/// The smallest hole, then the lowest, or else the top.
Size bestFit(const Work& work, Size size) {
  std::pair<Size, Size> best{kMaxLimit, topOf(work)};
  Size begin = 0;
  for (const auto& [offset, end] : work.suballocations) {
    if (offset - begin >= size) best = std::min(best, {offset - begin, begin});
    begin = end;
  }
  return best.second;
}

}  // namespace

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("The model expected that ") + what);
}

template <class Wanted>
std::shared_ptr<Work> Budgets::nearest(BudgetId id, const Wanted& wanted) const {
  auto found = works_.find(id);
  while (found != works_.end() && !wanted(*found->second)) {
    found = works_.find(found->second->request.within);
  }
  return found != works_.end() ? found->second : nullptr;
}

std::shared_ptr<Work> Budgets::lenderFor(const BudgetRequest& request) const {
  std::shared_ptr<Work> parent = nearest(request.within, any);
  if (request.kind == BudgetKind::Measure) return parent;
  if (request.model != kNoModel) {
    return nearest(request.within,
                   [&](const Work& work) { return work.request.model == request.model; });
  }
  const Work* work = admitted(parent.get());
  if (work == nullptr) return nullptr;
  const Size used = work->lent + (work->resident ? work->payer->drawn : topOf(*work));
  return request.bytes <= excess(work->request.bytes, used) ? parent : nullptr;
}

BudgetId Budgets::open(const BudgetRequest& request) {
  const BudgetId id = pool_.tryOpenBudget(request);
  if (id == kNoBudget) return id;
  const auto work = std::make_shared<Work>();
  work->id = id;
  BudgetRequest& own = work->request = request;
  own.bytes = roundRequest(own.bytes);
  const std::shared_ptr<Work>& lender = work->lender = lenderFor(own);
  work->outer = lender ? lender : nearest(own.within, measures);

  const Work& parent = at(own.within);
  work->resident = own.model == kNoModel ? parent.resident : own.kind != BudgetKind::Lease;
  if (own.model == kNoModel) own.model = parent.request.model;
  if (own.tag == kNoTag) own.tag = parent.request.tag;
  if (lender) {
    lender->users++;
    if (lender->resident == work->resident) work->payer = lender->payer;
    if (own.kind != BudgetKind::Admit) own.bytes = 0;
    if (own.bytes > 0) admitted(lender.get())->lent += own.bytes;
  }
  works_[id] = work;
  ids_.push_back(id);
  return id;
}

void Budgets::release(BudgetId id) {
  pool_.releaseBudget(id);
  ids_.erase(std::find(ids_.begin(), ids_.end(), id));
  dropUser(*works_.at(id));
}

void Budgets::dropUser(Work& work) {
  if (--work.users > 0) return;
  const BudgetRequest& own = work.request;
  if (work.lender) {
    if (own.bytes > 0) admitted(work.lender.get())->lent -= own.bytes;
    dropUser(*work.lender);
  }
  works_.erase(BudgetId{work.id});
}

Budgets::Placement Budgets::place(const Request& request) {
  Placement placement{nearest(request.budget, any), roundRequest(request.bytes), {}};
  placement.scoped = request.scoped;
  if (!placement.work || placement.work->resident || placement.size == 0) return placement;
  bool paid = false;
  for (Work* work = placement.work.get(); work != nullptr && !work->resident;
       work = work->outer.get()) {
    if (paid && !measures(*work)) continue;
    paid = paid || (!work->lender && !measures(*work));
    const Size offset = placement.offsets[work] = bestFit(*work, placement.size);
    work->suballocations[offset] = offset + placement.size;
  }
  Work& payer = *placement.work->payer;
  payer.outgrown = payer.outgrown || placement.offsets.at(&payer) + placement.size > payer.kept();
  placement.inside = !payer.outgrown;
  return placement;
}

void Budgets::commit(const Placement& placement, Address address) const {
  if (!placement.work) return;
  Work& payer = *placement.work->payer;
  payer.drawn += placement.size;
  if (payer.resident) payer.peak = std::max(payer.peak, payer.drawn);
  for (const auto& [work, offset] : placement.offsets) {
    work->peak = std::max(work->peak, offset + placement.size);
  }
  // On a GPU, a suballocation that another runtime's stream may still use gets other memory if
  // there is any.
  if (!placement.inside || !placement.scoped || pool_.deviceInfo().backend == Backend::Cuda) return;
  const Size offset = placement.offsets.at(&payer);
  if (payer.base == 0) payer.base = address - offset;
  expect(address == payer.base + offset, "a budget is one block, filled by best fit");
}

void Budgets::giveBack(const Placement& placement) {
  if (placement.work) placement.work->payer->drawn -= placement.size;
}

void Budgets::unplace(const Placement& placement) {
  for (const auto& [work, offset] : placement.offsets) work->suballocations.erase(offset);
}

const Work& Budgets::at(BudgetId id) const {
  static const Work none;
  return works_.count(id) == 1 ? *works_.at(id) : none;
}

Size Budgets::undrawn() const {
  Size bytes = 0;
  for (const auto& [id, work] : works_) bytes += work->undrawn();
  return bytes;
}

std::uint32_t Budgets::leasesOf(ModelId model) const {
  return std::count_if(works_.begin(), works_.end(), [&](const auto& entry) {
    const BudgetRequest& request = entry.second->request;
    const bool lease =
        request.kind == BudgetKind::Lease || request.kind == BudgetKind::ResidentLease;
    return lease && request.model == model && !entry.second->lender;
  });
}

void Budgets::audit() const {
  for (const auto& [id, work] : works_) {
    expect(pool_.budgetFigures(id).peak == work->peak,
           "a measure is its own work's highest offset");
  }
}

}  // namespace vrampool::test
