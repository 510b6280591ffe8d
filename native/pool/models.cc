#include "pool/models.h"

#include <algorithm>

#include "pool/inspect.h"
#include "pool/page_mover.h"

namespace vrampool {
namespace {

void endEviction(LockedPool& locked, ModelId id) noexcept {
  if (!locked.closed()) locked->models.endEviction(id);
  locked.notifyWaiters();
}

}  // namespace

ModelId Models::define(const std::string& name, Size limit, bool pinned,
                       const std::string& copyOf) {
  const TagId label = pool_.config().recorded ? pool_.tag(name) : kNoTag;
  const LockedPool locked(core_);
  const ModelId id = locked->models.define(name, copyOf, label, limit);
  if (pinned) locked->notifier.record(TraceOp::Pin, 0, label);
  return id;
}

void Models::setState(ModelId model, ModelState state) noexcept {
  const LockedPool locked(core_, std::nothrow);
  if (!locked.closed()) locked->models.setState(model, state);
}

void Models::forget(ModelId model) noexcept {
  const LockedPool locked(core_, std::nothrow);
  if (!locked.closed()) locked->models[model].forget();
}

ModelState Models::state(ModelId model) const {
  return LockedPool(core_)->models.at(model).state();
}

std::string Models::name(ModelId model) const { return LockedPool(core_)->models.shownName(model); }

std::vector<ModelStats> Models::stats() const { return LockedPool(core_)->models.stats(); }

Size Models::savedBytes(ModelId model) const {
  return LockedPool(core_)->models.at(model).residency().savedBytes();
}

scheduler::Footprint Models::footprint(ModelId model) const {
  return footprintOf(*LockedPool(core_), model);
}

void Models::snapshot(scheduler::Snapshot& snapshot) const {
  LockedPool locked(core_);
  takeSnapshot(locked, snapshot);
}

void Models::dropScratchWith(void (*drop)(const Pool&, ModelId)) {
  LockedPool(core_)->models.setDropScratch(
      [drop, &pool = pool_](ModelId model) { drop(pool, model); });
}

bool Models::beginEviction(ModelId model) noexcept {
  const LockedPool locked(core_, std::nothrow);
  return !locked.closed() && locked->models.beginEviction(model);
}

void Models::cancelEviction(ModelId model) noexcept {
  LockedPool locked(core_, std::nothrow);
  endEviction(locked, model);
}

void Models::evict(ModelId model, Size bytes, Destination to, bool mayFence) {
  LockedPool locked(core_);
  if (!mayFence) locked.allowance().mayFence = false;
  const ScopeExit end([&] { endEviction(locked, model); });
  PageMover(locked, model).evict(bytes, to);
}

bool Models::restore(ModelId model, Size atMost) {
  LockedPool locked(core_);
  return PageMover(locked, model).restore(atMost);
}

void Models::clear(ModelId model) {
  LockedPool locked(core_);
  PageMover(locked, model).clear();
  const auto closed = [](const Model& one) { return one.closed(); };
  if (std::all_of(locked->models.begin(), locked->models.end(), closed))
    Trimmer(locked).releasePinned();
}

void Models::releaseSurplus() {
  LockedPool locked(core_);
  PageStore& store = locked->store;
  locked.execute(store.releaseFreePages(excess(store.reserved(), locked->bounds.reserve())));
  Trimmer(locked).releaseDownTo(locked->quota.limit());
  locked->bounds.restoreReserve(locked);
}

}  // namespace vrampool
