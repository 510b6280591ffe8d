#include "pool/core.h"

#include <algorithm>

#include "alloc/arena/capacity.h"
#include "base/format.h"

namespace vrampool {
namespace {

bool isPowerOfTwo(Size value) { return (value & (value - 1)) == 0; }

void check(const PoolConfig& config) {
  if (config.pageSize != 0 && (!isPowerOfTwo(config.pageSize) || config.pageSize < kMinPageSize ||
                               config.pageSize > kMaxPageSize)) {
    throw Error(ErrorCode::Config, "pageSize must be a power of two from 2 MiB to 1 GiB, not " +
                                       formatSize(config.pageSize) + ".");
  }
  if (config.bucketsPerAlloc == 0 || config.bucketsPerAlloc > kMaxBucketsPerAlloc) {
    throw Error(ErrorCode::Config, "bucketsPerAlloc must be from 1 to " +
                                       std::to_string(kMaxBucketsPerAlloc) + ", not " +
                                       std::to_string(config.bucketsPerAlloc) + ".");
  }
}

void fitLimitToPages(PoolConfig& config, Size limit) {
  config.limit = roundDown(limit, config.pageSize);
  if (config.limit != 0) return;
  const std::string origin = config.limitOrigin.empty() ? "" : " (" + config.limitOrigin + ")";
  throw Error(ErrorCode::Config, "The limit of " + formatSize(limit) + origin +
                                     " is less than one page of " + formatSize(config.pageSize) +
                                     ". Raise the limit.");
}

// Returns why pages cannot be used, or nothing once the pool is open with them.
std::string openWithPages(PoolCore& pool, const std::shared_ptr<Device>& device, Size pageSize) {
  const PageSupport support = device->probePages();
  if (support.granularity == 0) return support.problem.empty() ? "no support" : support.problem;
  if (pageSize % support.granularity != 0) {
    throw Error(ErrorCode::Config, "pageSize " + formatSize(pageSize) +
                                       " is not a multiple of the device's smallest page, " +
                                       formatSize(support.granularity) + ".");
  }
  if (!isPowerOfTwo(support.granularity)) {
    return "its smallest page, " + formatSize(support.granularity) + ", is not a power of two";
  }
  const Size least = std::max(kMinPageSize, support.granularity);
  PoolConfig& config = pool.config;
  config.layout = Layout::Pages;
  config.pageSize = std::max(pageSize, least);
  fitLimitToPages(config, pool.askedLimit);
  try {
    // The host's cost goes by the byte, so larger pages would only waste more.
    pool.parts.emplace(device, config, pageSize == 0 && pool.info.backend != Backend::Host);
  } catch (const Error& error) {
    device->requireHealthy();
    return error.what();
  }
  pool.leastPageSize = least;
  return {};
}

}  // namespace

Parts::Parts(std::shared_ptr<Device> opened, const PoolConfig& config, bool mixedPages)
    : device(std::move(opened)),
      streams(*device),
      store(*device, {config.layout == Layout::Segments, config.pageSize, mixedPages}),
      quota(ledger, config.limit),
      arena(
          records, streams, store, {quota.limit(), config.maxSplitSize, config.bucketsPerAlloc},
          store.segments() ? AddressRange() : AddressRange(*device, config.limit, config.pageSize)),
      reservations(arena, records),
      swapStore(*device, config.sleepLimit, config.sharedSleepLimit, config.sleepDir) {}

// Without slabs, each of its buffers is a block of the heap.
void Parts::addArena(Model& model, AddressRange&& range) {
  model.arena = std::make_unique<Arena>(
      records, streams, store, Arena::Options{quota.limit(), 0, 1, true}, std::move(range));
}

std::vector<Arena*> Parts::allArenas() {
  std::vector<Arena*> all{&arena};
  for (const Model& model : models) {
    if (model.arena) all.push_back(model.arena.get());
  }
  return all;
}

[[gnu::noinline]] void Parts::dropCharged(Block* block) noexcept {
  const UseFields& use = block->use;
  if (Budget* payer = quota.findBudget(use.budget)) quota.draw(*payer, use.tag, -use.allocated());
  ledger.countForModel(use, kMinus);
  Model& model = models[use.model];
  if (block->source == Source::Scratch) model.scratchBytes -= use.allocated();
  if (model.residency.detached() && model.has(*block)) {
    model.residency.forget(*block, ledger);
    ledger.remove(use);
    return model.arena->takeBackIdle(block);
  }
  ledger.remove(use);
  Arena& home = arenaOf(*block);
  if (use.span != 0 && home.deferrals.anchorsOf(block) == 0) reservations.letGo(block);
  home.takeBack(block);
}

void Parts::unanchor(Block* block) noexcept {
  Arena& home = arenaOf(*block);
  const bool last = block->isDeferred() && home.deferrals.anchorsOf(block) == 1;
  if (last && block->use.span != 0) reservations.letGo(block);
  home.unanchor(block);
}

void Parts::throwFreed(BlockState expected) {
  throw Error(ErrorCode::Freed, expected == BlockState::Live
                                    ? "The buffer was already freed or transferred."
                                    : "The token was already received.");
}

Size Parts::wholeBytes(const Arena* except) {
  Size bytes = 0;
  forEachArena([&](Arena& one) {
    if (&one == except) return;
    bytes += capacityOf(one.heap, one.slabs, one.deferrals, *one.backing, 0).wholeBytes;
  });
  return bytes;
}

Size Parts::largestFit(Size growth) {
  const Size owed = store.owed(quota.limit());
  const Size more = growth + excess(wholeBytes(&arena), owed);
  // Pages are joined where they are, even above the limit.
  return capacityOf(arena.heap, arena.slabs, arena.deferrals, *arena.backing, more,
                    store.segments() ? owed : 0)
      .largestRequest;
}

Size Parts::deferredBytes() {
  Size bytes = 0;
  forEachArena([&](const Arena& one) { bytes += one.deferrals.deferredBytes(); });
  return bytes;
}

const std::string& Parts::shownName(ModelId id) const {
  const Model& model = models.at(id);
  const auto isRival = [&](const Model& other) {
    return &other != &model && other.state != ModelState::Closed &&
           (other.name == model.copyOf || other.copyOf == model.copyOf);
  };
  const bool lone = !model.copyOf.empty() && std::none_of(models.begin(), models.end(), isRival);
  return lone ? model.copyOf : model.name;
}

void refuseAsleep(const Model& model, Size bytes) {
  throw Error(ErrorCode::Asleep, "The buffer of " + formatSize(bytes) + " belongs to the model " +
                                     quote(model.name) +
                                     ", which is asleep. Touch it only inside the model's use().");
}

void requireAwake(const Parts& parts, const Block& buffer) {
  const Model& model = parts.models[buffer.use.model];
  if (model.residency.asleep() && buffer.use.role != Role::Running)
    refuseAsleep(model, buffer.use.requested);
}

PoolCore::PoolCore(const std::shared_ptr<Device>& device, const PoolConfig& asked, WarningSink sink)
    : config(asked),
      limitOrigin(asked.limitOrigin),
      info(device->info()),
      warn(sink ? std::move(sink) : [](const std::string&) {}) {
  check(asked);
  if (!asked.deviceWaits) device->forbidFences();
  const Size most = std::min(info.totalBytes, kMaxLimit);
  askedLimit = asked.limit != 0 ? std::min(asked.limit, most) : most;
  limitIsDevice = asked.limit == 0 || asked.limit > most;

  if (asked.layout != Layout::Segments) {
    const std::string problem = openWithPages(*this, device, asked.pageSize);
    pagesFailed = !problem.empty();
    if (pagesFailed && asked.layout == Layout::Pages) {
      throw Error(ErrorCode::Driver, "The pages layout does not work on this device: " + problem +
                                         ". Set the layout to auto or segments.");
    }
    if (pagesFailed) {
      warn("Virtual memory does not work on this device (" + problem +
           "), so the pool uses segments and cannot join scattered free memory.");
    }
  }
  if (!parts) {
    config.layout = Layout::Segments;
    config.pageSize = asked.pageSize != 0 ? asked.pageSize : kMinPageSize;
    fitLimitToPages(config, askedLimit);
    parts.emplace(device, config, false);
  }
}

void PoolCore::releaseGraph(GraphId graph, bool anyStream) noexcept {
  Stream& unknown = parts->streams[kUnknownIndex];
  parts->graphs.release(graph, [&](Block* buffer, bool freed) {
    try {
      if (anyStream) unknown.onlyInCalls = false;
      if (anyStream) parts->arenaOf(*buffer).deferrals.addUse(buffer, unknown);
      if (freed) drop(buffer);
    } catch (const std::bad_alloc&) {
      // A buffer that cannot be deferred stays until the pool closes.
    }
  });
}

void PoolCore::noteMove(ModelId id, TraceOp what, Size bytes) noexcept {
  if (Allotment* group = parts->store.group()) group->noteChange();
  Recorder* recorder = observers.recorder;
  if (recorder != nullptr) recorder->onEvent(what, kNoBudget, bytes, parts->models[id].label);
}

void PoolCore::throwClosed() { throw Error(ErrorCode::Closed, "The pool is closed."); }

}  // namespace vrampool
