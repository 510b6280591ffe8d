#include "pool/budgets.h"

#include <algorithm>

#include "pool/search.h"

namespace vrampool {
namespace {

template <class Wanted>
Budget* nearest(Quota& quota, BudgetId id, const Wanted& wanted) {
  Budget* budget = quota.findBudget(id);
  while (budget != nullptr && !wanted(*budget)) budget = quota.findBudget(budget->parent);
  return budget;
}

Size inUse(const Budget& budget) {
  return budget.lent +
         (budget.reservation != nullptr ? budget.reservation->top() : budget.payer->drawn);
}

// Work inside other work runs on that one's bytes if it can, and so never waits for it.
Budget* lenderFor(Quota& quota, const BudgetRequest& request, Size size) {
  Budget* parent = quota.findBudget(request.within);
  if (request.kind == BudgetKind::Measure) return parent;
  if (request.model != kNoModel) {
    const auto same = [&](const Budget& budget) { return budget.model == request.model; };
    Budget* held = nearest(quota, request.within, same);
    if (held != nullptr || !request.borrows || parent == nullptr || parent->reservation == nullptr)
      return held;
  }
  const Budget* work = admittedWork(parent);
  return work != nullptr && size <= excess(work->size, inUse(*work)) ? parent : nullptr;
}

Budget describe(Quota& quota, const BudgetRequest& request) {
  Budget budget;
  if (const Budget* parent = quota.findBudget(request.within)) {
    budget.tag = parent->tag;
    budget.model = parent->model;
    budget.role = parent->role;
  }
  if (request.tag != kNoTag) budget.tag = request.tag;
  if (request.model != kNoModel) {
    budget.model = request.model;
    budget.role = request.kind == BudgetKind::Lease           ? Role::Running
                  : request.kind == BudgetKind::ResidentLease ? Role::State
                                                              : Role::Loaded;
  }
  budget.kind = request.kind;
  budget.owner = request.owner;
  budget.thread = std::this_thread::get_id();
  budget.parent = request.within;
  budget.size = roundRequest(request.bytes);
  budget.lender = lenderFor(quota, request, budget.size);
  const bool reenters =
      budget.lender != nullptr && request.model != kNoModel && !budget.holdsModel();
  if (reenters) budget.size = 0;
  return budget;
}

Reservation* openReservation(Parts& parts, const Budget& budget) {
  const auto measures = [](const Budget& one) { return one.kind == BudgetKind::Measure; };
  const bool lent = budget.lender != nullptr;
  const Budget* outer = lent ? budget.lender : nearest(parts.quota, budget.parent, measures);
  const Reservation::Kind kind = lent ? Reservation::Kind::Borrowed : Reservation::Kind::Own;
  return parts.reservations.open(measures(budget) ? Reservation::Kind::Measure : kind,
                                 outer != nullptr ? outer->reservation : nullptr);
}

bool fillReservation(LockedPool& locked, Reservation& reservation, Size bytes) {
  // A bucket could not be cut up later.
  const Size size = std::max(bytes, kLargestBucket + kAlignment);
  Search search(locked, locked->arena);
  return search.run([&](Miss& miss) -> Answer {
    miss.size = size;
    miss.stream = &locked->streams[kDefaultIndex];
    // A runtime that has its own memory again need not wait for the device.
    Stream* stream = locked->reservations.lastForeignStream();
    Answer answer = stream != nullptr ? locked->arena.hit(*stream, size) : nullptr;
    if (!answer) {
      stream = miss.stream;
      answer = search.ask();
    }
    if (answer.block != nullptr) locked->reservations.adopt(reservation, answer.block, *stream);
    return answer;
  });
}

void record(PoolCore& pool, const Budget& budget, TraceOp what) {
  const bool recorded = budget.payer == &budget && budget.kind != BudgetKind::Measure &&
                        budget.kind != BudgetKind::Tally;
  if (!recorded || pool.observers.recorder == nullptr) return;
  const TagId label =
      budget.model != kNoModel ? pool.parts->models[budget.model].label : budget.tag;
  pool.observers.recorder->onEvent(what, budget.id, budget.kept(), label);
}

TraceOp openingOf(const Budget& budget) {
  if (budget.model == kNoModel) return TraceOp::Admit;
  if (budget.kind == BudgetKind::Load) return TraceOp::Load;
  return budget.role == Role::Running ? TraceOp::Lease : TraceOp::Resident;
}

}  // namespace

Budget* admittedWork(Budget* budget) {
  while (budget != nullptr && budget->kind == BudgetKind::Measure) budget = budget->lender;
  return budget;
}

// A load has its model's pages to itself, so the holes in them count too.
void noteWanted(const Parts& parts, Budget& budget, Size size) noexcept {
  for (Budget* one : {&budget, budget.payer}) {
    Size used = one->reservation != nullptr ? one->reservation->top() : one->payer->drawn;
    const Model& model = parts.models[one->model];
    if (one->kind == BudgetKind::Load && model.arena) {
      used =
          std::max(used, model.pageBytes() - model.arena->heap.wholeBytes() - model.arena->slack());
    }
    one->wanted = std::max(one->wanted, used + size);
  }
}

Size spareOf(const Budget& budget) {
  const Budget* work = &budget;
  while (work != nullptr && work->kind == BudgetKind::Measure) work = work->lender;
  return work != nullptr ? excess(work->size, inUse(*work)) : 0;
}

Size peakOf(const Budget& budget) {
  return budget.reservation != nullptr ? budget.reservation->peak : budget.peakDrawn;
}

BudgetId openBudget(LockedPool& locked, const BudgetRequest& request) {
  PoolCore& pool = locked.pool();
  Quota& quota = locked->quota;
  locked->ledger.requireTag(request.tag);
  Budget asked = describe(quota, request);
  if (asked.kind != BudgetKind::Measure) locked->device->requireHealthy();
  // A model that it inherits must not move meanwhile.
  const BudgetUse parent(pool, quota.findBudget(request.within));
  const bool loads = asked.kind == BudgetKind::Load;
  const auto admitted = [&] {
    const Budget* payer = asked.lender != nullptr ? asked.lender->payer : nullptr;
    return loads || asked.size == 0 || quota.admits(asked.size, {asked.tag, asked.model, payer});
  };
  if (!admitted()) return kNoBudget;
  // A resident budget takes no memory yet, so that must be there to take.
  if (!loads && asked.role != Role::Running && asked.kept() > 0) {
    locked->store.lookAtGroup();
    const Size there = locked->largestFit(locked->store.room(locked->ceiling()));
    if (asked.size > std::min(there, quota.roomFor(nullptr))) return kNoBudget;
  }

  Budget* budget = nullptr;
  const auto undo = [&] {
    if (asked.reservation != nullptr && !pool.closed)
      locked->reservations.close(*asked.reservation);
  };
  try {
    if (asked.role == Role::Running && asked.kind != BudgetKind::Tally)
      asked.reservation = openReservation(*pool.parts, asked);
    const bool needsMemory = asked.reservation != nullptr && asked.kept() > 0;
    if (!needsMemory || (fillReservation(locked, *asked.reservation, asked.size) && admitted())) {
      budget = &quota.openBudget(asked);
    }
  } catch (...) {
    undo();
    throw;
  }
  if (budget == nullptr) return undo(), kNoBudget;

  if (Budget* lender = budget->lender) {
    lender->users++;
    if ((lender->reservation == nullptr) == (budget->reservation == nullptr))
      budget->payer = lender->payer;
    if (budget->size > 0) admittedWork(lender)->lent += budget->size;
  }
  record(pool, *budget, openingOf(*budget));
  return budget->id;
}

void dropUser(PoolCore& pool, Budget& budget) noexcept {
  if (--budget.users > 0) return;
  Parts& parts = *pool.parts;
  Budget* lender = budget.lender;
  if (lender != nullptr && budget.size > 0) admittedWork(lender)->lent -= budget.size;
  record(pool, budget, TraceOp::End);
  if (budget.reservation != nullptr) parts.reservations.close(*budget.reservation);
  parts.quota.closeBudget(budget);
  pool.observers.announceRoom();
  if (lender != nullptr) dropUser(pool, *lender);
}

void releaseBudget(PoolCore& pool, BudgetId id) noexcept {
  Budget* budget = id == kThreadsBudget ? nullptr : pool.parts->quota.findBudget(id);
  if (budget != nullptr && !std::exchange(budget->released, true)) dropUser(pool, *budget);
}

}  // namespace vrampool
