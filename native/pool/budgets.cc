#include "pool/budgets.h"

#include <algorithm>

#include "pool/search.h"

namespace vrampool {
namespace {

/// The first of the budget and its parents that is `wanted`, or null.
template <class Wanted>
Budget* nearest(Quota& quota, BudgetId id, const Wanted& wanted) {
  Budget* budget = quota.findBudget(id);
  while (budget != nullptr && !wanted(*budget)) budget = quota.findBudget(budget->parent);
  return budget;
}

/// The first of the budget and its lenders that is not just measuring, or null.
Budget* admittedWork(Budget* budget) {
  while (budget != nullptr && budget->kind == BudgetKind::Measure) budget = budget->lender;
  return budget;
}

Size usedBy(const Budget& budget) {
  return budget.reservation != nullptr ? budget.reservation->top() : budget.payer->drawn;
}

Size lendableBy(const Budget& work) { return excess(work.size, work.lent + usedBy(work)); }

Size peakOf(const Budget& budget) {
  return budget.reservation != nullptr ? budget.reservation->peak : budget.peakDrawn;
}

Role roleFor(BudgetKind kind) {
  if (kind == BudgetKind::Lease) return Role::Running;
  return kind == BudgetKind::ResidentLease ? Role::State : Role::Loaded;
}

TraceOp openingOf(const Budget& budget) {
  if (budget.model == kNoModel) return TraceOp::Admit;
  if (budget.kind == BudgetKind::Load) return TraceOp::Load;
  return budget.resident() ? TraceOp::Resident : TraceOp::Lease;
}

}  // namespace

BudgetId Budgets::open(const BudgetRequest& request) {
  locked_->ledger.requireTag(request.tag);
  Budget asked = describe(request);
  if (asked.kind != BudgetKind::Measure) locked_->device->requireHealthy();
  // The parent keeps its model from moving, which this budget may inherit.
  const Use parent(locked_, quota_.findBudget(request.within));
  if (!admits(asked) || !canPromise(asked)) return kNoBudget;

  Budget* budget = nullptr;
  const ScopeExit undo([&] {
    if (budget != nullptr || asked.reservation == nullptr || locked_.closed()) return;
    locked_->reservations.close(*asked.reservation);
  });
  if (!asked.resident() && asked.kind != BudgetKind::Tally) {
    asked.reservation = openReservation(asked);
    // Filling lets go of the lock, so the quota is asked again.
    if (asked.kept() > 0 && !(fill(*asked.reservation, asked.size) && admits(asked)))
      return kNoBudget;
  }
  budget = &quota_.openBudget(asked);

  if (Budget* lender = budget->lender) {
    lender->users++;
    // Running work cannot draw on a promise, nor resident buffers on a reservation.
    if ((lender->reservation == nullptr) == (budget->reservation == nullptr))
      budget->payer = lender->payer;
    if (budget->size > 0) admittedWork(lender)->lent += budget->size;
  }
  record(*budget, openingOf(*budget));
  return budget->id;
}

Account Budgets::accountOf(const BudgetRequest& request) const {
  const Budget* parent = quota_.findBudget(request.within);
  if (parent == nullptr) return {request.tag, request.model};
  return {request.tag != kNoTag ? request.tag : parent->tag,
          request.model != kNoModel ? request.model : parent->model};
}

Budget Budgets::describe(const BudgetRequest& request) const {
  const Account account = accountOf(request);
  Budget budget;
  budget.kind = request.kind;
  budget.tag = account.tag;
  budget.model = account.model;
  if (const Budget* parent = quota_.findBudget(request.within)) budget.role = parent->role;
  if (request.model != kNoModel) budget.role = roleFor(request.kind);
  budget.owner = request.owner;
  budget.thread = std::this_thread::get_id();
  budget.parent = request.within;
  budget.size = roundRequest(request.bytes);
  budget.lender = lenderFor(request, budget.size);
  // A use inside a use of the same model is part of that one, and has no size of its own.
  if (request.model != kNoModel && !budget.holdsModel()) budget.size = 0;
  return budget;
}

// Work inside other work runs on that one's bytes if it can, and so never waits for it.
Budget* Budgets::lenderFor(const BudgetRequest& request, Size size) const {
  Budget* parent = quota_.findBudget(request.within);
  if (request.kind == BudgetKind::Measure) return parent;
  if (request.model != kNoModel) {
    const auto same = [&](const Budget& budget) { return budget.model == request.model; };
    if (Budget* held = nearest(quota_, request.within, same)) return held;
    if (!request.borrows || parent == nullptr || parent->reservation == nullptr) return nullptr;
  }
  const Budget* work = admittedWork(parent);
  return work != nullptr && size <= lendableBy(*work) ? parent : nullptr;
}

// A load's size is only an estimate, so each of its buffers is admitted or refused on its own.
bool Budgets::admits(const Budget& asked) const {
  const Budget* payer = asked.lender != nullptr ? asked.lender->payer : nullptr;
  return asked.kind == BudgetKind::Load || asked.size == 0 ||
         quota_.admits(asked.size, {asked.tag, asked.model, payer});
}

// A resident budget takes no memory yet, so that must be there to take.
bool Budgets::canPromise(const Budget& asked) const {
  if (asked.kind == BudgetKind::Load || !asked.resident() || asked.kept() == 0) return true;
  locked_->store.lookAtGroup();
  const Size growth = locked_->store.room(locked_->bounds.ceiling());
  return asked.size <= std::min(locked_->arenas.largestFit(growth), quota_.roomFor(nullptr));
}

Reservation* Budgets::openReservation(const Budget& asked) {
  const auto measures = [](const Budget& one) { return one.kind == BudgetKind::Measure; };
  const bool lent = asked.lender != nullptr;
  const Budget* outer = lent ? asked.lender : nearest(quota_, asked.parent, measures);
  const Reservation::Kind kind = lent ? Reservation::Kind::Borrowed : Reservation::Kind::Own;
  return locked_->reservations.open(measures(asked) ? Reservation::Kind::Measure : kind,
                                    outer != nullptr ? outer->reservation : nullptr);
}

bool Budgets::fill(Reservation& reservation, Size bytes) {
  // A bucket could not be cut up later.
  const Size size = std::max(bytes, kLargestBucket + kAlignment);
  Arena& arena = locked_->arenas.shared();
  Search search(locked_, arena);
  return search.run([&](Miss& miss) -> Answer {
    miss.size = size;
    miss.stream = &locked_->streams[kDefaultIndex];
    // A runtime that has its own memory again need not wait for the device.
    Stream* stream = locked_->reservations.lastForeignStream();
    Answer answer = stream != nullptr ? arena.hit(*stream, size) : nullptr;
    if (!answer) {
      stream = miss.stream;
      answer = search.askArena();
    }
    if (answer.block != nullptr) locked_->reservations.adopt(reservation, answer.block, *stream);
    return answer;
  });
}

Size Budgets::release(BudgetId id) noexcept {
  Budget* budget = quota_.findBudget(id);
  if (budget == nullptr) return 0;
  const Size peak = peakOf(*budget);
  if (id != kThreadsBudget && !std::exchange(budget->released, true)) dropUser(*budget);
  return peak;
}

// Ending one budget can end others, so the search begins again after each.
void Budgets::releaseAllOf(OwnerId owner) noexcept {
  const auto& all = quota_.budgets();
  const auto owned = [&](const auto& entry) {
    return entry.second.owner == owner && !entry.second.released;
  };
  for (auto next = all.begin();
       (next = std::find_if(all.begin(), all.end(), owned)) != all.end();) {
    release(next->first);
  }
}

void Budgets::dropUser(Budget& budget) noexcept {
  if (--budget.users > 0) return;
  Budget* lender = budget.lender;
  if (lender != nullptr && budget.size > 0) admittedWork(lender)->lent -= budget.size;
  record(budget, TraceOp::End);
  if (budget.reservation != nullptr) locked_->reservations.close(*budget.reservation);
  quota_.closeBudget(budget);
  locked_->notifier.announceRoom();
  if (lender != nullptr) dropUser(*lender);
}

void Budgets::record(const Budget& budget, TraceOp op) const {
  const TagId name = budget.model != kNoModel ? locked_->models[budget.model].label() : budget.tag;
  if (budget.traced()) locked_->notifier.record(op, budget.kept(), name, budget.id);
}

BudgetFigures Budgets::figures(BudgetId id) const {
  Budget* budget = quota_.findBudget(id);
  if (budget == nullptr) return {};
  BudgetFigures figures{peakOf(*budget), budget->wanted};
  figures.tag = budget->tag;
  figures.model = budget->model;
  figures.resident = budget->resident();
  if (const Budget* work = admittedWork(budget)) {
    figures.size = work->size;
    figures.spare = lendableBy(*work);
    figures.held = work->undrawn() + (budget->resident() ? 0 : work->drawn);
  }
  return figures;
}

void Budgets::noteWanted(Budget& budget, Size size) const noexcept {
  for (Budget* one : {&budget, budget.payer}) {
    Size used = usedBy(*one);
    const Model& model = locked_->models[one->model];
    // A load has its model's pages to itself, so the free blocks between its buffers count too.
    if (Arena* arena = model.arena(); arena != nullptr && one->kind == BudgetKind::Load) {
      used = std::max(used, model.pageBytes() - arena->heap.wholeBytes() - arena->slack());
    }
    one->wanted = std::max(one->wanted, used + size);
  }
}

}  // namespace vrampool
