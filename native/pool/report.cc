#include "pool/report.h"

#include <algorithm>

namespace vrampool {
namespace {

constexpr std::size_t kTopTags = 3;

}  // namespace

std::vector<TagStats> Report::tagStats() const {
  std::vector<TagStats> stats;
  for (TagId tag = 0; parts_.ledger.hasTag(tag); tag++) {
    const Ledger::Totals totals = parts_.ledger.tagTotals(tag);
    if (totals.buffers == 0 && parts_.quota.tagShare(tag).limit == 0) continue;
    stats.push_back({parts_.ledger.tagNames()[tag], totals.requested, totals.allocated,
                     totals.buffers, parts_.quota.tagShare(tag).limit});
  }
  std::sort(stats.begin(), stats.end(), [](const TagStats& a, const TagStats& b) {
    return a.allocatedBytes != b.allocatedBytes ? a.allocatedBytes > b.allocatedBytes
                                                : a.name < b.name;
  });
  return stats;
}

Size Report::unclaimed(Size growth, const Budget* payer) const {
  const Size most = parts_.store.reserved() - parts_.store.freeBytes() + growth;
  const Size others = parts_.quota.undrawn() - (payer != nullptr ? payer->undrawn() : 0);
  return std::min(parts_.quota.roomFor(payer),
                  excess(most, parts_.ledger.totals().allocated + others));
}

Size Report::largestAllocatable(Size growth, const Budget* payer) const {
  return std::min(parts_.arenas.largestFit(growth), unclaimed(growth, payer));
}

Size Report::smallerPageThatFits(Size size, Size growth) const {
  if (parts_.store.segments()) return 0;
  for (Size page = parts_.store.largestPage() / 2; page >= setup_.leastPageSize(); page /= 2) {
    const Size fromRounding =
        excess(roundDown(parts_.bounds.askedLimit(), page), parts_.quota.limit());
    if (parts_.arenas.shared().wholeBytesWith(page) + growth + fromRounding >= size) return page;
  }
  return 0;
}

void Report::fillIn(PoolFigures& figures) const {
  figures.allocatedBytes = parts_.ledger.totals().allocated;
  figures.reservedBytes = parts_.store.reserved();
  figures.limitBytes = parts_.quota.limit();
  figures.deferredBytes = parts_.arenas.deferredBytes();
  figures.budgetBytes = parts_.quota.undrawn();
  figures.liveBuffers = parts_.ledger.totals().buffers;
  figures.models = parts_.models.stats();
  if (const Allotment* group = parts_.store.group()) figures.group = group->describe();
  figures.deviceFreeBytes = deviceFree_;
  figures.deviceTotalBytes = setup_.info().totalBytes;
}

Stats Report::stats() const {
  Size deviceFree = deviceFree_;
  try {
    if (!parts_.device->faulted())
      parts_.arenas.forEachAttached([](Arena& arena) { arena.collectDeferred(); });
  } catch (const Error&) {
    deviceFree = 0;  // Statistics matter most when the device is failing.
  }
  Stats stats;
  fillIn(stats);
  stats.deviceFreeBytes = deviceFree;
  stats.requestedBytes = parts_.ledger.totals().requested;
  stats.peakRequestedBytes = parts_.ledger.peakRequested();
  stats.peakAllocatedBytes = parts_.ledger.peakAllocated();
  stats.peakReservedBytes = parts_.store.peak();
  stats.reserveBytes = parts_.bounds.reserve();
  stats.graphBytes = parts_.graphs.keptBytes();
  stats.externalBytes = parts_.store.external();
  stats.fault = parts_.device->fault();
  if (stats.fault.empty()) {
    const Size growth = parts_.store.room(parts_.bounds.ceiling(), deviceFree);
    stats.largestAllocatableBytes = largestAllocatable(growth, nullptr);
  }
  stats.slabs = parts_.arenas.shared().slabs.count();
  stats.stitches = parts_.arenas.shared().backing->stitchCount();
  stats.driverCalls = parts_.device->memoryCalls();
  stats.outOfMemoryErrors = parts_.notifier.refusals();
  stats.tags = tagStats();
  return stats;
}

Shortage Report::shortage(Size bytes, const Account& account, bool mappingRefused) const {
  Shortage s;
  fillIn(s);
  s.requestedBytes = bytes;
  // What the device has just refused is not to be had, whatever it reports as free.
  const Size ceiling = parts_.bounds.ceiling();
  const Size growth = std::min(parts_.store.room(ceiling), parts_.store.room(ceiling, deviceFree_));
  s.largestAllocatableBytes = largestAllocatable(growth, account.payer);
  s.topTags = tagStats();
  s.topTags.resize(std::min(s.topTags.size(), kTopTags));
  s.limitOrigin = parts_.bounds.limitOrigin();
  if (s.group && s.group->limitBytes < s.limitBytes) {
    s.limitOrigin = "another member's";
    s.limitBytes = s.group->limitBytes;
  }
  s.pageSize = parts_.store.smallestPage();
  s.spareBucketBytes = parts_.arenas.shared().slabs.freeBytes();
  s.segments = parts_.store.segments();
  s.pagesAvailable = !setup_.pagesFailed();
  s.mappingRefused = mappingRefused;
  findReason(s, account, growth);
  return s;
}

void Report::findReason(Shortage& s, const Account& account, Size growth) const {
  const Size size = roundRequest(s.requestedBytes);
  const Size ceiling = parts_.bounds.ceiling();
  const bool limitIsDevice = parts_.bounds.limitIsDevice() && ceiling == parts_.quota.limit();
  const Size usable = excess(unclaimed(growth, account.payer), s.deferredBytes);
  if (!parts_.quota.tagAdmits(size, account)) {
    s.limitedTag = parts_.ledger.tagNames()[account.tag];
    s.tagLimitBytes = parts_.quota.tagShare(account.tag).limit;
    s.tagAllocatedBytes = parts_.ledger.heldBy(account.tag);
  } else if (!parts_.quota.modelAdmits(size, account)) {
    const Ledger::ModelTotals& totals = parts_.ledger.modelTotals(account.model);
    s.limitedModel = parts_.models.shownName(account.model);
    s.modelLimitBytes = parts_.quota.modelShare(account.model).limit;
    s.modelAllocatedBytes = totals.resident() + totals.running;
  } else if (size + s.deferredBytes > parts_.quota.roomFor(account.payer)) {
    s.reason = limitIsDevice ? ShortageReason::Device : ShortageReason::Limit;
  } else if (s.mappingRefused || size > usable) {
    // Budgets may promise more than the limit has left, once it is lowered or a load has begun.
    const bool device =
        s.mappingRefused || limitIsDevice || growth < parts_.store.room(ceiling, ceiling);
    s.reason = device ? ShortageReason::Device : ShortageReason::Limit;
  } else {
    s.reason = ShortageReason::Fragmentation;
    s.strandedBytes = excess(usable, s.largestAllocatableBytes);
    s.suggestedPageSize = smallerPageThatFits(size, growth);
  }
}

}  // namespace vrampool
