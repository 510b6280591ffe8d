#include "pool/models.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "pool/page_mover.h"
#include "pool/report.h"
#include "pool/snapshot.h"
#include "pool/trimmer.h"

namespace vrampool {
namespace {

void endEviction(PoolCore& pool, ModelId id) noexcept {
  pool.evictions--;
  pool.returned.notify_all();
  if (pool.closed) return;
  Residency& residency = pool.parts->models[id].residency;
  if (!residency.detached()) residency.wake();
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
  std::pair names(name, copyOf);
  if (id == models.size()) models.emplace_back();
  Model& model = models[id];
  model.name = std::move(names.first);
  model.copyOf = std::move(names.second);
  model.label = label;
  model.state = ModelState::Unloaded;
  model.forgotten = false;
  if (Allotment* group = locked->store.group()) group->noteChange();
  Recorder* recorder = pool_.observers.recorder;
  if (pinned && recorder != nullptr) recorder->onEvent(TraceOp::Pin, kNoBudget, 0, label);
  return place;
}

void Models::setState(ModelId id, ModelState state) noexcept {
  const Guard guard(pool_.lock);
  if (pool_.closed) return;
  const ModelState before = std::exchange(pool_.parts->models[id].state, state);
  const auto isGone = [](ModelState one) {
    return one == ModelState::Unloaded || one == ModelState::Closed;
  };
  if (isGone(state) && !isGone(before)) {
    pool_.noteMove(id, TraceOp::Unload, pool_.parts->ledger.modelTotals(id).resident());
  } else if (Allotment* group = pool_.parts->store.group()) {
    group->noteChange();
  }
}

void Models::forget(ModelId model) noexcept {
  const Guard guard(pool_.lock);
  if (!pool_.closed) pool_.parts->models[model].forgotten = true;
}

ModelState Models::state(ModelId model) const {
  return LockedPool(pool_)->models.at(model).shownState();
}

std::string Models::name(ModelId model) const { return LockedPool(pool_)->shownName(model); }

std::vector<ModelStats> Models::stats() const {
  const LockedPool locked(pool_);
  return modelStats(*pool_.parts);
}

Size Models::savedBytes(ModelId model) const {
  return LockedPool(pool_)->models.at(model).residency.savedBytes();
}

scheduler::Footprint Models::footprint(ModelId model) const {
  const LockedPool locked(pool_);
  return footprintOf(*pool_.parts, model);
}

void Models::snapshot(scheduler::Snapshot& snapshot) const {
  LockedPool locked(pool_);
  takeSnapshot(locked, snapshot);
}

void Models::dropScratchWith(void (*drop)(const Pool&, ModelId)) {
  const LockedPool locked(pool_);
  pool_.dropScratch = [drop, &pool = face_](ModelId model) { drop(pool, model); };
}

bool Models::beginEviction(ModelId id) noexcept {
  const Guard guard(pool_.lock);
  if (pool_.closed || pool_.parts->models[id].inUse()) return false;
  pool_.parts->models[id].residency.fallAsleep();
  pool_.evictions++;
  return true;
}

void Models::cancelEviction(ModelId id) noexcept {
  const Guard guard(pool_.lock);
  endEviction(pool_, id);
}

void Models::evict(ModelId id, Size bytes, Destination to, bool mayFence) {
  LockedPool locked(pool_);
  if (!mayFence) locked.allowance().mayFence = false;
  try {
    evictPages(locked, id, bytes, to);
  } catch (...) {
    endEviction(pool_, id);
    throw;
  }
  endEviction(pool_, id);
}

bool Models::restore(ModelId id) {
  LockedPool locked(pool_);
  return !locked->models[id].residency.detached() || restorePages(locked, id);
}

void Models::releaseSurplus() {
  LockedPool locked(pool_);
  locked.execute(
      locked->store.releaseSpare(excess(locked->store.reserved(), locked->quota.reserve)));
  releaseDownTo(locked, locked->quota.limit());
  restoreReserve(locked);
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
  Residency& residency = model.residency;
  if (model.arena && residency.detached() && (empty || model.state == ModelState::Closed)) {
    discardPages(locked, model);
  }
  if (empty && model.pageBytes() == 0) residency.wake();
  if (model.arena) {
    locked.goOutside(
        [&store = locked->swapStore, &range = model.arena->pages().range()](Device& /*device*/) {
          store.dropStale(range.address(), range.address() + range.size());
        });
  }
  const auto closed = [](const Model& one) { return one.state == ModelState::Closed; };
  if (std::all_of(locked->models.begin(), locked->models.end(), closed)) releasePinned(locked);
}

}  // namespace vrampool
