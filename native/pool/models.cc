#include "pool/models.h"

#include <algorithm>
#include <unordered_set>

#include "base/format.h"
#include "pool/budgets.h"
#include "pool/sleep.h"
#include "pool/stock.h"

namespace vrampool {
namespace {

/// Takes one off a count at the end, and tells those who wait for that.
class Underway {
 public:
  Underway(PoolState& pool, std::uint32_t& count) : pool_(pool), count_(count) {}
  Underway(const Underway&) = delete;
  Underway& operator=(const Underway&) = delete;
  ~Underway() {
    count_--;
    pool_.returned.notify_all();
  }

 private:
  PoolState& pool_;
  std::uint32_t& count_;
};

ModelOutlook outlookOfOne(Parts& parts, ModelId id) {
  Model& model = parts.models[id];
  const Ledger::ModelTotals totals = parts.ledger.modelTotals(id);
  ModelOutlook outlook;
  outlook.residentBytes = totals.resident();
  outlook.limitBytes = parts.quota.modelLimit(id);
  outlook.learned = std::max(model.learned, model.wanted);
  outlook.learnedResident = model.learnedResident;
  outlook.holds = parts.quota.holdsOn(id);
  outlook.asleep = model.untouchable;
  outlook.hasState = totals.state > 0;
  if (model.away) {
    outlook.heldBytes = model.mappedBytes();
    outlook.missingBytes = excess(model.arena->pages().awayBytes(), model.arena->heap.wholeBytes());
  } else if (model.arena) {
    outlook.heldBytes = model.pageBytes() - model.arena->heap.wholeBytes() + model.scratchBytes;
  } else if (totals.resident() >= (parts.store.segments() ? 1 : parts.store.smallestPage())) {
    // However small it is, it may be all that keeps a segment.
    outlook.heldBytes = totals.resident();
    outlook.canSleep = false;
  }
  return outlook;
}

// Pages on their way to or from the device count as room: a wake's are in its budget still.
void estimateUse(Parts& parts, Size deviceFree, Outlook& outlook) {
  const PageStore& store = parts.store;
  outlook.committed = store.committed();
  outlook.obtainable = store.committed() + roundDown(deviceFree, store.smallestPage());
  // Without pages a model has no arena, and its buffers go in any hole.
  const Size free = store.segments() ? store.reserved() - parts.ledger.totals().allocated
                                     : parts.wholeBytes(nullptr) + store.spare() + store.arriving();
  outlook.used = store.reserved() - free;
  outlook.holes = store.segments() ? free : 0;
  outlook.stranded =
      excess(store.reserved() - free, parts.ledger.totals().allocated + parts.deferredBytes());
}

bool holdsOnlyModels(const Parts& parts) {
  Size theirs = 0;
  for (std::size_t id = 0; id < parts.models.size(); id++) {
    const Model& model = parts.models[id];
    if (model.state != ModelState::Awake && model.state != ModelState::Asleep) continue;
    const Size resident = parts.ledger.modelTotals(static_cast<ModelId>(id)).resident();
    theirs += resident - model.awayBytes + model.scratchBytes;
  }
  const auto works = [](const auto& one) {
    return one.second.size > 0 || one.second.model != kNoModel;
  };
  const auto inFlight = [](const auto& one) {
    return one.second.anchors > 0 && one.first->isDeferred();
  };
  const auto& budgets = parts.quota.budgets();
  const auto& tracked = parts.arena.deferrals.entries();
  return theirs == parts.ledger.totals().allocated &&
         std::none_of(budgets.begin(), budgets.end(), works) &&
         std::none_of(tracked.begin(), tracked.end(), inFlight);
}

// With the work around them, and their lenders, which stay though the work in between has ended.
std::unordered_set<const Budget*> heldUpBy(Quota& quota, std::vector<BudgetId> waiting) {
  std::unordered_set<const Budget*> found;
  while (!waiting.empty()) {
    const Budget* budget = quota.findBudget(waiting.back());
    waiting.pop_back();
    if (budget == nullptr || !found.insert(budget).second) continue;
    waiting.push_back(budget->parent);
    if (budget->lender != nullptr) waiting.push_back(budget->lender->id);
  }
  return found;
}

}  // namespace

ModelId Models::define(const std::string& name, Size limit, bool pinned,
                       const std::string& copyOf) {
  const TagId label = pool_.config.recorded ? face_.tag(name) : kNoTag;
  const LockedPool locked(pool_);
  std::deque<Model>& models = locked->models;
  std::size_t id = models.size();
  for (std::size_t other = models.size(); other-- > 1;) {
    const Model& model = models[other];
    if (model.state != ModelState::Closed && model.name == name) {
      throw Error(ErrorCode::InvalidArgument,
                  "The pool already has a model named " + quote(name) +
                      ". Close that one, or choose another name: all threads share the names.");
    }
    const auto place = static_cast<ModelId>(other);
    const bool unused =
        locked->ledger.modelTotals(place).buffers + locked->quota.holdsOn(place) == 0;
    if (model.forgotten && unused) id = other;
  }
  if (id > kMaxModels) {
    throw Error(ErrorCode::InvalidArgument, "A pool has at most " + std::to_string(kMaxModels) +
                                                " models. Close those that are no longer needed.");
  }
  const auto place = static_cast<ModelId>(id);
  locked->ledger.prepareModel(place);
  locked->quota.setModelLimit(place, limit);
  Model fresh;
  fresh.name = name;
  fresh.copyOf = copyOf;
  fresh.label = label;
  fresh.state = ModelState::Unloaded;
  if (id == models.size()) models.emplace_back();
  fresh.arena = std::move(models[id].arena);
  fresh.untouchable = fresh.away = models[id].away;
  models[id] = std::move(fresh);
  if (Allotment* group = locked->store.group()) group->noteChange();
  Recorder* recorder = pool_.observers.recorder;
  if (pinned && recorder != nullptr) recorder->onHappening(Happening::Pin, kNoBudget, 0, label);
  return place;
}

void Models::setState(ModelId id, ModelState state) noexcept {
  const Guard guard(pool_.lock);
  if (!pool_.closed) pool_.setState(id, state);
}

void Models::forget(ModelId model) noexcept {
  const Guard guard(pool_.lock);
  if (!pool_.closed) pool_.parts->models[model].forgotten = true;
}

void Models::unlearn(ModelId id) {
  const LockedPool locked(pool_);
  Model& model = locked->models[id];
  model.learned = model.learnedResident = model.wanted = 0;
}

ModelState Models::state(ModelId model) const { return LockedPool(pool_)->models.at(model).state; }

std::string Models::name(ModelId model) const { return LockedPool(pool_)->shownName(model); }

ModelOutlook Models::outlookOf(ModelId model) const {
  const LockedPool locked(pool_);
  return outlookOfOne(*pool_.parts, model);
}

Outlook Models::outlook(const std::vector<BudgetId>& waiting, Size ceiling) const {
  LockedPool locked(pool_);
  const Size deviceFree = locked.deviceFreeBytes();
  Parts& parts = *pool_.parts;
  Outlook outlook;
  outlook.limit = parts.quota.limit();
  estimateUse(parts, deviceFree, outlook);
  outlook.onlyModels = holdsOnlyModels(parts);
  for (std::size_t id = 0; id < parts.models.size(); id++) {
    outlook.models.push_back(outlookOfOne(parts, static_cast<ModelId>(id)));
  }

  const std::unordered_set<const Budget*> waiters = heldUpBy(parts.quota, waiting);
  for (const auto& [id, budget] : parts.quota.budgets()) {
    ModelOutlook& model = outlook.models[budget.model];
    const Size reservation = budget.reservation != nullptr ? budget.reservation->size : 0;
    const Size undrawn = excess(budget.undrawn(), budget.mapped);
    if (reservation == 0 || parts.store.segments()) outlook.used += undrawn;
    if (reservation > 0) outlook.stranded = excess(outlook.stranded, undrawn);
    if (waiters.count(&budget) != 0) {
      model.holderWaits = true;
    } else if (budget.kind == BudgetKind::Load || budget.kind == BudgetKind::Wake) {
      model.undrawnBytes += undrawn;
    } else if (budget.lender == nullptr && budget.kind != BudgetKind::Measure) {
      outlook.running += undrawn + (budget.reservation != nullptr ? budget.drawn : 0);
    } else if (budget.size > 0 && waiters.count(budget.lender) != 0) {
      outlook.running += admittedWork(budget.lender)->size;  // For the next that runs on it.
    }
  }
  const Size most =
      std::min({outlook.limit, outlook.obtainable, roundDown(ceiling, parts.store.smallestPage())});
  outlook.supply = static_cast<std::int64_t>(most) - static_cast<std::int64_t>(outlook.used);
  return outlook;
}

void Models::dropScratchWith(void (*drop)(const Pool&, ModelId)) {
  const LockedPool locked(pool_);
  pool_.dropScratch = [drop, &pool = face_](ModelId model) { drop(pool, model); };
}

void Models::announceSleep(ModelId model) noexcept {
  const Guard guard(pool_.lock);
  if (!pool_.closed) pool_.parts->models[model].untouchable = true;
  pool_.sleeps++;
}

void Models::sleep(ModelId id) {
  LockedPool locked(pool_);
  Model& model = locked->models[id];
  const Underway sleep(pool_, pool_.sleeps);
  try {
    if (model.arena) putToSleep(locked, id);
    if (const auto drop = pool_.dropScratch; drop && model.scratchBytes > 0) {
      locked.goOutside([&](Device& /*device*/) { drop(id); });
    }
  } catch (...) {
    if (!pool_.closed) model.untouchable = model.away;
    throw;
  }
}

bool Models::wake(ModelId id, BudgetId budget) {
  LockedPool locked(pool_);
  Model& model = locked->models[id];
  const Underway wake(pool_, ++pool_.wakes);
  if (model.away && !wakeUp(locked, model, budget)) return false;
  model.untouchable = false;
  return true;
}

bool Models::releaseSurplus() {
  LockedPool locked(pool_);
  const PageStore& store = locked->store;
  if (pool_.wakes == 0) {
    locked.execute(locked->store.releaseSpare(excess(store.reserved(), locked->quota.reserve)));
  }
  releaseDownTo(locked, locked->quota.limit());
  restoreReserve(locked);
  return store.committed() <= locked->quota.limit();
}

void Models::clear(ModelId id) {
  LockedPool locked(pool_);
  Model& model = locked->models[id];
  locked->graphs.releaseModel(id, [&](Block* buffer, bool freed) {
    if (freed) pool_.drop(buffer);
  });
  const bool empty = locked->ledger.modelTotals(id).resident() == 0;
  if (model.arena) {
    // Pages that a foreign stream may still use stay in the arena, until a request needs them.
    pool_.settleCalls();
    if (model.arena->foreignHasMemory()) locked.awaitFrees(false);
    releaseFreePages(locked, *model.arena, kMaxLimit, Destination::Store);
  }
  if (model.away && (model.state == ModelState::Closed || model.awayBytes == 0)) {
    // No trim reaches the pages that a failed sleep or wake has left it.
    PageBacking& pages = model.arena->pages();
    locked.execute(pages.sendAway(pages.range().address(), pages.end()));
    dropCopy(locked, model);
  }
  if (model.pageBytes() == 0) model.away = false;
  if (empty && !model.away) model.untouchable = false;

  const auto closed = [](const Model& one) { return one.state == ModelState::Closed; };
  if (std::all_of(locked->models.begin(), locked->models.end(), closed)) releasePinned(locked);
}

}  // namespace vrampool
