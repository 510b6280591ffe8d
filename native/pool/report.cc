#include "pool/report.h"

#include <algorithm>

#include "alloc/arena/capacity.h"

namespace vrampool {
namespace {

constexpr std::size_t kTopTags = 3;

std::vector<TagStats> tagStats(const Parts& parts) {
  std::vector<TagStats> stats;
  for (TagId tag = 0; parts.ledger.hasTag(tag); tag++) {
    const Ledger::Totals totals = parts.ledger.tagTotals(tag);
    if (totals.buffers == 0 && parts.quota.tagLimit(tag) == 0) continue;
    stats.push_back({parts.ledger.tagNames()[tag], totals.requested, totals.allocated,
                     totals.buffers, parts.quota.tagLimit(tag)});
  }
  std::sort(stats.begin(), stats.end(), [](const TagStats& a, const TagStats& b) {
    return a.allocatedBytes != b.allocatedBytes ? a.allocatedBytes > b.allocatedBytes
                                                : a.name < b.name;
  });
  return stats;
}

// What the pool could have, less its buffers and the other budgets.
Size unspokenFor(const Parts& parts, Size growth, const Budget* payer) {
  const Size most = parts.store.reserved() - parts.store.spare() + growth;
  const Size others = parts.quota.undrawn() - (payer != nullptr ? payer->undrawn() : 0);
  return std::min(parts.quota.roomFor(payer),
                  excess(most, parts.ledger.totals().allocated + others));
}

Size largestAllocatable(Parts& parts, Size growth, const Budget* payer) {
  return std::min(parts.largestFit(growth), unspokenFor(parts, growth, payer));
}

Size smallerPageThatFits(const PoolCore& pool, Size size, Size growth) {
  const Parts& parts = *pool.parts;
  if (parts.store.segments()) return 0;
  for (Size page = parts.store.largestPage() / 2; page >= pool.leastPageSize; page /= 2) {
    const Size fromRounding = excess(roundDown(pool.askedLimit, page), parts.quota.limit());
    if (wholeBytesWith(parts.arena.heap, page) + growth + fromRounding >= size) return page;
  }
  return 0;
}

}  // namespace

std::vector<ModelStats> modelStats(const Parts& parts) {
  std::vector<ModelStats> stats;
  for (std::size_t place = 1; place < parts.models.size(); place++) {
    const auto id = static_cast<ModelId>(place);
    const Model& model = parts.models[id];
    if (model.state == ModelState::Closed) continue;
    const Ledger::ModelTotals& totals = parts.ledger.modelTotals(id);
    const Size saved = model.residency.savedBytes();
    stats.push_back({id, parts.shownName(id), model.shownState(), totals.resident() - saved,
                     totals.running, saved, parts.quota.modelLimit(id), parts.quota.leasesOf(id)});
  }
  return stats;
}

const char* modelStateName(ModelState state) {
  constexpr std::array kNames{"unloaded", "loading", "awake", "asleep", "closed"};
  return kNames.at(static_cast<std::size_t>(state));
}

Stats statsOf(PoolCore& pool, Size deviceFree) {
  Parts& parts = *pool.parts;
  try {
    if (!parts.device->faulted()) parts.forEachArena([](Arena& arena) { arena.collectDeferred(); });
  } catch (const Error&) {
    deviceFree = 0;  // Statistics matter most when the device is failing.
  }
  Stats stats;
  stats.requestedBytes = parts.ledger.totals().requested;
  stats.allocatedBytes = parts.ledger.totals().allocated;
  stats.reservedBytes = parts.store.reserved();
  stats.peakRequestedBytes = parts.ledger.peakRequested();
  stats.peakAllocatedBytes = parts.ledger.peakAllocated();
  stats.peakReservedBytes = parts.store.peak();
  stats.limitBytes = parts.quota.limit();
  stats.reserveBytes = parts.quota.reserve;
  stats.deferredBytes = parts.deferredBytes();
  stats.graphBytes = parts.graphs.keptBytes();
  stats.budgetBytes = parts.quota.undrawn();
  stats.externalBytes = parts.store.external();
  stats.fault = parts.device->fault();
  if (stats.fault.empty()) {
    const Size growth = parts.store.room(parts.ceiling(), deviceFree);
    stats.largestAllocatableBytes = largestAllocatable(parts, growth, nullptr);
  }
  stats.liveBuffers = parts.ledger.totals().buffers;
  stats.slabs = parts.arena.slabs.count();
  stats.stitches = parts.arena.backing->stitchCount();
  stats.driverCalls = parts.device->memoryCalls();
  stats.outOfMemoryErrors = pool.outOfMemoryErrors;
  stats.tags = tagStats(parts);
  stats.models = modelStats(parts);
  if (const Allotment* group = parts.store.group()) stats.group = group->describe();
  stats.deviceFreeBytes = deviceFree;
  stats.deviceTotalBytes = pool.info.totalBytes;
  return stats;
}

Shortage shortageOf(PoolCore& pool, Size bytes, const Account& account, Size deviceFree,
                    bool mappingRefused) {
  Parts& parts = *pool.parts;
  const Size size = roundRequest(bytes);
  const Budget* budget = account.payer;
  Shortage s;
  s.requestedBytes = bytes;
  s.allocatedBytes = parts.ledger.totals().allocated;
  s.reservedBytes = parts.store.reserved();
  s.limitBytes = parts.quota.limit();
  s.budgetBytes = parts.quota.undrawn();
  s.deferredBytes = parts.deferredBytes();
  s.deviceFreeBytes = deviceFree;
  s.deviceTotalBytes = pool.info.totalBytes;
  // What the device has just refused is not to be had, whatever it reports as free.
  const Size ceiling = parts.ceiling();
  const Size growth = std::min(parts.store.room(ceiling), parts.store.room(ceiling, deviceFree));
  s.largestAllocatableBytes = largestAllocatable(parts, growth, budget);
  s.liveBuffers = parts.ledger.totals().buffers;
  s.topTags = tagStats(parts);
  s.topTags.resize(std::min(s.topTags.size(), kTopTags));
  s.models = modelStats(parts);
  s.limitOrigin = pool.limitOrigin;
  if (const Allotment* group = parts.store.group()) {
    s.group = group->describe();
    if (s.group->limitBytes < s.limitBytes) s.limitOrigin = "another member's";
    s.limitBytes = std::min(s.limitBytes, s.group->limitBytes);
  }
  const bool limitIsDevice = pool.limitIsDevice && ceiling == parts.quota.limit();
  s.pageSize = parts.store.smallestPage();
  s.spareBucketBytes = parts.arena.slabs.spareBytes();
  s.segments = parts.store.segments();
  s.pagesAvailable = !pool.pagesFailed;
  s.mappingRefused = mappingRefused;

  const Size usable = excess(unspokenFor(parts, growth, budget), s.deferredBytes);
  if (!parts.quota.tagAdmits(size, account)) {
    s.limitedTag = parts.ledger.tagNames()[account.tag];
    s.tagLimitBytes = parts.quota.tagLimit(account.tag);
    s.tagAllocatedBytes = parts.ledger.heldBy(account.tag);
  } else if (!parts.quota.modelAdmits(size, account)) {
    const Ledger::ModelTotals& totals = parts.ledger.modelTotals(account.model);
    s.limitedModel = parts.shownName(account.model);
    s.modelLimitBytes = parts.quota.modelLimit(account.model);
    s.modelAllocatedBytes = totals.resident() + totals.running;
  } else if (size + s.deferredBytes > parts.quota.roomFor(budget)) {
    s.reason = limitIsDevice ? ShortageReason::Device : ShortageReason::Limit;
  } else if (mappingRefused || size > usable) {
    // Budgets may promise more than the limit has left, once it is lowered or a load has begun.
    const bool device =
        mappingRefused || limitIsDevice || growth < parts.store.room(ceiling, ceiling);
    s.reason = device ? ShortageReason::Device : ShortageReason::Limit;
  } else {
    s.reason = ShortageReason::Fragmentation;
    s.strandedBytes = excess(usable, s.largestAllocatableBytes);
    s.suggestedPageSize = smallerPageThatFits(pool, size, growth);
  }
  return s;
}

void refuse(PoolCore& pool, const Shortage& shortage) {
  const OutOfMemory error(shortage);
  pool.outOfMemoryErrors++;
  for (Listener* listener : pool.observers.listeners) listener->onOutOfMemory(error);
  throw OutOfMemory(error);
}

}  // namespace vrampool
