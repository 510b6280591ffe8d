#include "pool/inspect.h"

namespace vrampool {
namespace {

using scheduler::Bytes;

Bytes signedOf(Size bytes) { return static_cast<Bytes>(bytes); }

/// `held` includes the resident bytes.
scheduler::Share shareOf(const Quota::Share& budgets, Size held, Size resident) {
  return {signedOf(budgets.limit - resident), signedOf(budgets.limit - held - budgets.undrawn),
          signedOf(excess(held, resident + budgets.running)), signedOf(budgets.tallied)};
}

}  // namespace

scheduler::Footprint footprintOf(const Parts& parts, ModelId id) {
  const Model& model = parts.models[id];
  const Ledger::ModelTotals& totals = parts.ledger.modelTotals(id);
  scheduler::Footprint footprint{id};
  footprint.asleep = model.asleep();
  footprint.hasState = totals.state > 0;
  footprint.inUse = model.inUse();
  if (model.arena() == nullptr) {
    footprint.present = signedOf(totals.resident());
    footprint.movable = totals.resident() == model.scratchBytes();
  } else if (const Size free = model.arena()->heap.wholeBytes(); model.detached()) {
    footprint.present = signedOf(model.mappedBytes() + model.scratchBytes());
    footprint.absent = signedOf(excess(model.arena()->pages().evictedBytes(), free));
  } else {
    footprint.present = signedOf(model.pageBytes() - free + model.scratchBytes());
  }
  if (const Quota::Share budgets = parts.quota.modelShare(id); budgets.limit != 0) {
    footprint.limit = shareOf(budgets, totals.resident() + totals.running, totals.resident());
  }
  return footprint;
}

void takeSnapshot(LockedPool& locked, scheduler::Snapshot& snapshot) {
  Parts& parts = *locked;
  const PageStore& store = parts.store;
  const Quota& quota = parts.quota;
  const bool refused = store.refused() && !parts.device->faulted();
  if (refused) locked.execute(parts.store.look());
  parts.notifier.watchForRoom();
  const bool claimed = locked.watchClaims();

  Size freeInModels = 0;
  Size pagesOfModels = 0;
  Size bytesOfModels = 0;
  snapshot.models.clear();
  for (const Model& model : parts.models) {
    const ModelId id = model.id();
    if (model.arena() != nullptr && !model.detached())
      freeInModels += model.arena()->heap.wholeBytes();
    if (model.forgotten()) continue;
    const auto present =
        static_cast<Size>(snapshot.models.emplace_back(footprintOf(parts, id)).present);
    pagesOfModels += present;
    bytesOfModels +=
        std::min(present, parts.ledger.modelTotals(id).resident() - model.residency().savedBytes());
  }
  snapshot.tags.clear();
  for (const TagId tag : quota.limitedTags()) {
    snapshot.tags[tag] =
        shareOf(quota.tagShare(tag), parts.ledger.heldBy(tag), parts.ledger.residentIn(tag));
  }

  Arena& arena = parts.arenas.shared();
  const Size allocated = parts.ledger.totals().allocated;
  const Size free = arena.capacity().wholeBytes + freeInModels + store.freeBytes() +
                    store.arriving() + store.reused();
  const Size used = roundUp(
      std::max(excess(store.reserved(), free) + quota.promised(), allocated + quota.undrawn()),
      store.smallestPage());
  const Size outsideModels = allocated - bytesOfModels;
  snapshot.page = signedOf(store.smallestPage());
  snapshot.limit = signedOf(quota.limit());
  snapshot.obtainable =
      refused ? signedOf(store.committed() + roundDown(store.deviceFree(), store.smallestPage()))
              : scheduler::kUnbounded;
  snapshot.reserve = signedOf(store.floor());
  snapshot.held = signedOf(std::max(store.committed(), store.floor()));
  snapshot.used = signedOf(used);
  snapshot.scattered = signedOf(excess(used, pagesOfModels + outsideModels + quota.undrawn()));
  snapshot.slack = std::min(signedOf(arena.slack()), snapshot.scattered);
  snapshot.work = signedOf(quota.undrawn() + quota.total().running);
  snapshot.buffers = signedOf(excess(outsideModels, quota.total().running));
  snapshot.acquired = signedOf(quota.total().tallied);
  snapshot.segments = store.segments();
  snapshot.settling =
      claimed || (arena.deferrals.deferredBytes() > 0 && arena.deferrals.anyInFlight(true));
}

}  // namespace vrampool
