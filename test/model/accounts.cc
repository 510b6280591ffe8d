#include "model/accounts.h"

#include <algorithm>
#include <tuple>

#include "driver/standin.h"
#include "pool/models.h"

namespace vrampool::test {
namespace {

std::uint64_t memoryCalls(const standin::Counts& counts) {
  std::uint64_t calls = 0;
  for (const char* name :
       {"cuMemAlloc", "cuMemFree", "cuMemAddressReserve", "cuMemAddressFree", "cuMemCreate",
        "cuMemRelease", "cuMemMap", "cuMemUnmap", "cuMemSetAccess"}) {
    calls += counts.calls.at(name);
  }
  return calls;
}

auto figuresOf(const TagStats& tag) {
  return std::tie(tag.requestedBytes, tag.allocatedBytes, tag.liveBuffers, tag.limitBytes);
}

auto figuresOf(const ModelStats& model) {
  return std::tie(model.name, model.state, model.residentBytes, model.runningBytes,
                  model.savedBytes, model.limitBytes, model.leases);
}

}  // namespace

Accounts::Accounts(Pool& pool, const Budgets& budgets)
    : pool_(pool),
      budgets_(budgets),
      probeCalls_(memoryCalls(standin::counts()) - pool.stats().driverCalls) {
  expected_.limitBytes = pool.limit();
  pool.addListener(this);
}

void Accounts::onGrow(Size /*bytes*/, Size reservedBytes) noexcept {
  peakReserved_ = std::max(peakReserved_.load(), reservedBytes);
}

void Accounts::count(const Charge& buffer, Size sign) {
  const Size present = roundUp(buffer.bytes, kAlignment) - buffer.saved;
  const Size size = sign * present;
  if (buffer.model != kNoModel) {
    ModelStats& model = models_.at(buffer.model);
    (buffer.resident ? model.residentBytes : model.runningBytes) += size;
    model.savedBytes += sign * buffer.saved;
  }
  if (buffer.saved > 0 && present == 0) return;
  const Size requested = sign * std::min(buffer.bytes, present);
  tags_[buffer.tag].requestedBytes += requested;
  tags_[buffer.tag].allocatedBytes += size;
  tags_[buffer.tag].liveBuffers += sign;
  expected_.requestedBytes += requested;
  expected_.allocatedBytes += size;
  expected_.liveBuffers += sign;
  expected_.peakRequestedBytes = std::max(expected_.peakRequestedBytes, expected_.requestedBytes);
  expected_.peakAllocatedBytes = std::max(expected_.peakAllocatedBytes, expected_.allocatedBytes);
}

void Accounts::reserve(Size bytes) {
  pool_.reserve(bytes);
  expected_.reserveBytes =
      std::max(expected_.reserveBytes, roundUp(bytes, pool_.config().pageSize));
}

void Accounts::resetPeaks() {
  pool_.resetPeaks();
  expected_.peakRequestedBytes = expected_.requestedBytes;
  expected_.peakAllocatedBytes = expected_.allocatedBytes;
  peakReserved_ = pool_.stats().reservedBytes;
}

void Accounts::setTagLimit(TagId tag, Size bytes) {
  pool_.setTagLimit(tag, tags_[tag].limitBytes = bytes);
}

void Accounts::setLimit(Size bytes) {
  expected_.reservedBytes = pool_.stats().reservedBytes;  // It may have grown since the last audit.
  pool_.setLimit(bytes);
  expected_.limitBytes = roundDown(bytes, pool_.config().pageSize);
  expected_.reserveBytes = std::min(expected_.reserveBytes, expected_.limitBytes);
}

ModelId Accounts::define(const std::string& name, Size limit) {
  const ModelId id = Models(pool_).define(name, limit, false);
  ModelStats& model = models_[id];
  expect(model.residentBytes + model.runningBytes + model.savedBytes == 0,
         "a model that has buffers keeps its id");
  model = {id, name};
  model.limitBytes = limit;
  return id;
}

void Accounts::setState(ModelId model, ModelState state) {
  models_.at(model).state = state;
  if (state != ModelState::Asleep) Models(pool_).setState(model, state);
}

void Accounts::audit() {
  const Stats stats = pool_.stats();
  const auto totalsOf = [](const Stats& s) {
    return std::tie(s.requestedBytes, s.allocatedBytes, s.liveBuffers, s.peakRequestedBytes,
                    s.peakAllocatedBytes, s.reserveBytes, s.fault);
  };
  expect(totalsOf(stats) == totalsOf(expected_),
         "the totals, their peaks and the reserve are exact");
  expect(stats.budgetBytes == budgets_.undrawn(), "the budgets are exact");
  expect(stats.outOfMemoryErrors == refusals, "the refusals are counted");
  expect(stats.limitBytes == expected_.limitBytes && stats.peakReservedBytes == peakReserved_ &&
             stats.peakReservedBytes <= pool_.config().limit &&
             stats.reserveBytes <= stats.reservedBytes,
         "the reserved bytes lie between the reserve and the limit");
  expect(stats.reservedBytes <= std::max(stats.limitBytes, expected_.reservedBytes),
         "a pool that is above a lowered limit does not grow");
  expected_.reservedBytes = stats.reservedBytes;

  std::size_t listed = 0;
  for (const auto& [id, tag] : tags_) listed += tag.liveBuffers + tag.limitBytes > 0 ? 1 : 0;
  expect(stats.tags.size() == listed, "the tags in use are listed");
  for (const TagStats& tag : stats.tags) {
    expect(figuresOf(tag) == figuresOf(tags_[pool_.tag(tag.name)]), "the tags are exact");
  }

  auditModels(stats);
  auditAgainstMap(stats);
  if (pool_.deviceInfo().backend == Backend::Cuda) auditAgainstDriver(stats);
}

void Accounts::auditModels(const Stats& stats) const {
  for (auto [id, model] : models_) {
    if (model.state == ModelState::Closed) continue;
    model.leases = budgets_.leasesOf(id);
    const auto same = [&model = model](const ModelStats& found) {
      return found.id == model.id && figuresOf(found) == figuresOf(model);
    };
    expect(std::any_of(stats.models.begin(), stats.models.end(), same), "the models are exact");
  }
}

// The map has no spare pages.
void Accounts::auditAgainstMap(const Stats& stats) const {
  Size mapped = 0;
  Size deferred = 0;
  for (const Region& region : pool_.memoryMap().regions) {
    mapped += region.size;
    for (const Extent& extent : region.extents) {
      if (extent.state == Extent::State::Deferred) deferred += extent.size;
    }
  }
  expect(models_.empty() ? stats.reservedBytes == mapped : stats.reservedBytes >= mapped,
         "the reserved bytes are those of the map");
  expect(stats.deferredBytes <= deferred && (stats.deferredBytes == 0) == (deferred == 0),
         "the deferred bytes lie in the map");
}

void Accounts::auditAgainstDriver(const Stats& stats) const {
  const standin::Counts counts = standin::counts();
  expect(stats.reservedBytes == counts.usedBytes &&
             stats.deviceFreeBytes == stats.deviceTotalBytes - counts.usedBytes,
         "the driver agrees on the bytes");
  const std::uint64_t arenas = counts.reservations - stats.stitches;
  expect(pool_.config().layout == Layout::Pages ? arenas - 1 <= models_.size() : arenas == 0,
         "each stitch and each arena has one address range");
  expect(stats.driverCalls == memoryCalls(counts) - probeCalls_, "the driver agrees on the calls");
}

}  // namespace vrampool::test
