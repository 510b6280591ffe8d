#include "pool/pool.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "alloc/arena/fence.h"
#include "base/format.h"
#include "pool/allocate.h"
#include "pool/budgets.h"
#include "pool/guard_bytes.h"
#include "pool/memory_map.h"
#include "pool/report.h"
#include "pool/trimmer.h"
#include "pool/validate.h"

namespace vrampool {
namespace {

constexpr const char* kOverflowTag = "(other)";
/// What a pool that is in use keeps above twice its recent peak.
constexpr Size kActiveMargin = 32 * kMiB;

[[gnu::always_inline]] inline Allocation allocateFromCache(PoolCore& pool, const Request& request) {
  const std::lock_guard<Lock> guard(pool.lock);
  if (pool.closed || pool.config.debug || request.bytes - 1 >= kMaxLimit) return {};
  Parts& parts = *pool.parts;
  if (parts.device->faulted() || !parts.ledger.hasTag(request.tag)) return {};
  const Size size = roundUp(request.bytes, kAlignment);
  if (parts.quota.divided()) {
    if (request.budget != kNoBudget || !parts.quota.admits(size, {request.tag})) return {};
  }
  Stream& stream = parts.streams.open(request.stream);
  if (request.stream != kDefaultStream && parts.graphs.suspects(stream)) return {};
  Block* block = parts.arena.hit(stream, size);
  if (block == nullptr) return {};
  parts.arena.pledge(block, stream);
  PoolCore::describe(block, request, request.tag);
  return pool.commit(block, kNoBudget);
}

// For `debug`. The buffers are freed if this throws.
template <class Allocations>
void writeGuards(PoolCore& pool, const Allocations& buffers, bool mayWait = true) {
  if (!checksGuards(pool)) return;
  try {
    for (const Allocation& buffer : buffers) writeGuard(pool, buffer.handle, mayWait);
  } catch (...) {
    const LockedPool locked(pool);
    for (const Allocation& buffer : buffers) pool.drop(locked->find(buffer.handle));
    throw;
  }
}

[[gnu::noinline]] Allocation allocateSlowly(PoolCore& pool, const Request& request,
                                            OnShortage onShortage,
                                            const std::optional<StreamHandle>* foreign = nullptr) {
  const Allocation buffer = [&] {
    LockedPool locked(pool);
    return allocate(locked, request, onShortage, foreign);
  }();
  if (buffer) {
    writeGuards(pool, std::array{buffer},
                !request.mayOverdraw || pool.info.backend != Backend::Cuda);
  }
  return buffer;
}

void requireUsable(Device& device, StreamHandle handle) {
  if (handle == kPerThreadStreamHandle) {
    throw Error(ErrorCode::InvalidArgument,
                "Handle 2 names a different stream on each thread, so it cannot be adopted.");
  }
  try {
    if (device.isCapturing(handle)) return;
    // A stream of another context cannot record our events.
    const EventHandle event = device.createEvent();
    const std::shared_ptr<void> destroy(nullptr, [&](void*) { device.destroyEvent(event); });
    device.recordEvent(event, handle);
  } catch (const Error& error) {
    device.requireHealthy();
    throw Error(ErrorCode::InvalidArgument,
                "Handle " + std::to_string(handle) + " is not a usable stream: " + error.what());
  }
}

void addUse(LockedPool& locked, Handle buffer, Stream& stream) {
  Block* block = locked->find(buffer);
  requireAwake(*locked.pool().parts, *block);
  if (stream.index != block->stream) locked->arenaOf(*block).deferrals.addUse(block, stream);
}

void requireGraph(const LockedPool& locked, GraphId graph) {
  if (locked->graphs.exists(graph)) return;
  throw Error(ErrorCode::Freed, "The graph's memory was already released.");
}

// For a pool that closes. False if work may be left, which only a fence could rule out.
bool finishAllWork(Parts& parts) noexcept {
  Streams& streams = parts.streams;
  const auto unproven = [&](const std::unique_ptr<Stream>& stream) {
    const bool foreign = stream->kind == StreamKind::Foreign && stream->index != kIdleIndex;
    return stream->busy() || (foreign && stream->users > 0 && !streams.finishesWithCalls(*stream));
  };
  try {
    if (!streams.anyCapturing() && parts.device->drain()) return true;
    if (const auto wait = waitForKnownStreams(streams)) wait->execute();
    return std::none_of(streams.begin(), streams.end(), unproven);
  } catch (const std::exception&) {
    return parts.device->drain() || parts.device->faulted();
  }
}

Account accountOf(Quota& quota, const BudgetRequest& request) {
  const Budget* parent = quota.findBudget(request.within);
  if (parent == nullptr) return {request.tag, request.model};
  return {request.tag != kNoTag ? request.tag : parent->tag,
          request.model != kNoModel ? request.model : parent->model};
}

}  // namespace

Pool::Pool(const std::shared_ptr<Device>& device, const PoolConfig& config, WarningSink warn)
    : core_(std::make_unique<PoolCore>(device, config, std::move(warn))) {}

Pool::~Pool() {
  close();
  if (core_->parts) std::ignore = core_.release();  // See close().
}

const PoolConfig& Pool::config() const noexcept { return core_->config; }

const DeviceInfo& Pool::deviceInfo() const noexcept { return core_->info; }

std::shared_ptr<Device> Pool::device() const { return LockedPool(*core_)->device; }

// Buffers.

[[gnu::flatten]] Allocation Pool::alloc(const Request& request) {
  const Allocation cached = allocateFromCache(*core_, request);
  return cached ? cached : allocateSlowly(*core_, request, OnShortage::Throw);
}

[[gnu::flatten]] Allocation Pool::tryAlloc(const Request& request) {
  const Allocation cached = allocateFromCache(*core_, request);
  return cached ? cached : allocateSlowly(*core_, request, OnShortage::GiveNothing);
}

Allocation Pool::allocOnForeignStream(const Request& request, std::optional<StreamHandle> stream) {
  return allocateSlowly(*core_, request, OnShortage::Throw, &stream);
}

Allocation Pool::allocExternal(Request request, Source source) {
  request.source = source;
  return allocateSlowly(*core_, request, OnShortage::Throw);
}

std::optional<std::vector<Allocation>> Pool::tryAllocAll(const std::vector<Request>& requests,
                                                         Blocking blocking) {
  auto buffers = [&] {
    LockedPool locked(*core_, blocking);
    // Writing guard bytes waits for the stream.
    if (checksGuards(*core_) && core_->info.backend == Backend::Cuda) {
      locked.allowance().beforeWaiting();
    }
    return allocateAll(locked, requests);
  }();
  if (buffers) writeGuards(*core_, *buffers);
  return buffers;
}

[[gnu::flatten]] bool Pool::free(Handle buffer) {
  PoolCore& pool = *core_;
  if (checksGuards(pool)) return freeAndCheckGuard(pool, buffer);
  const std::lock_guard<Lock> guard(pool.lock);
  pool.requireOpen();
  pool.drop(pool.parts->find(buffer));
  return true;
}

bool Pool::freeFinished(Handle buffer) {
  PoolCore& pool = *core_;
  if (checksGuards(pool)) return freeAndCheckGuard(pool, buffer);
  const LockedPool locked(pool);
  Block* block = locked->find(buffer);
  if (block->source != Source::Slab) {
    locked->streams[std::exchange(block->stream, kIdleIndex)].users--;
    locked->streams[kIdleIndex].users++;
  }
  pool.drop(block);
  return true;
}

void Pool::usedOn(Handle buffer, StreamId id) {
  LockedPool locked(*core_);
  Stream& stream = locked->streams.open(id);
  addUse(locked, buffer, stream);
  const auto capture =
      locked->graphs.suspects(stream) ? locked->graphs.captureOn(stream.handle) : std::nullopt;
  if (capture) locked->graphs.add(locked->find(buffer), *capture, false);
}

void Pool::usedOnForeignStream(Handle buffer, StreamHandle handle) {
  LockedPool locked(*core_);
  const std::optional<Capture> capture = locked->graphs.captureOn(handle);
  Stream& stream = locked.foreignStream(handle, capture.has_value());
  // The handle is alive now, which is the one chance to learn its progress without a fence.
  if (stream.identity && stream.busy()) stream.pollThrough(handle);
  stream.onlyInCalls = false;
  addUse(locked, buffer, stream);
  if (capture) locked->graphs.add(locked->find(buffer), *capture, false);
}

void Pool::requireAwake(Handle buffer) const {
  const LockedPool locked(*core_);
  vrampool::requireAwake(*core_->parts, *locked->find(buffer));
}

// Owners.

Handle Pool::transfer(Handle buffer) {
  const LockedPool locked(*core_);
  Block* block = locked->find(buffer);
  if (block->use.model != kNoModel && block->use.role != Role::Running) {
    throw Error(ErrorCode::InvalidArgument,
                "The buffer is a resident of the model " +
                    quote(locked->models[block->use.model].name) +
                    ", and sleeps and ends with that, so it cannot be transferred.");
  }
  block->state = BlockState::InTransit;
  block->use.owner = kNoOwner;
  return {block->index, ++block->generation};
}

BufferInfo Pool::receive(Handle token, OwnerId owner) {
  const LockedPool locked(*core_);
  Block* block = locked->find(token, BlockState::InTransit);
  // The receiver does not have the sender's stream, so its work goes to the default one.
  if (block->stream != kDefaultIndex) {
    locked->arenaOf(*block).deferrals.addUse(block, locked->streams[kDefaultIndex]);
  }
  block->state = BlockState::Live;
  block->use.owner = owner;
  block->generation++;
  return {{block->index, block->generation}, block->address, block->use.requested, block->use.tag};
}

void Pool::releaseOwner(OwnerId owner) noexcept {
  PoolCore& pool = *core_;
  Guard guard(pool.lock);
  if (owner == kNoOwner) return;
  const auto owned = [&](const std::unique_ptr<Stream>& stream) {
    return stream->openings > 0 && stream->owner == owner;
  };
  const auto inUse = [&](const auto& stream) { return owned(stream) && stream->accesses > 0; };
  pool.returned.wait(guard, [&] {
    return pool.closed ||
           std::none_of(pool.parts->streams.begin(), pool.parts->streams.end(), inUse);
  });
  if (pool.closed) return;

  Parts& parts = *pool.parts;
  while (const auto graph = parts.graphs.oneOf(owner)) pool.releaseGraph(*graph);
  parts.records.forEach([&](Block& block) {
    if (block.state == BlockState::Live && block.use.owner == owner) pool.drop(&block);
  });
  const auto& budgets = parts.quota.budgets();
  const auto open = [&](const auto& entry) {
    return entry.second.owner == owner && !entry.second.released;
  };
  // Ending one budget can end others.
  for (auto next = budgets.begin();
       (next = std::find_if(budgets.begin(), budgets.end(), open)) != budgets.end();) {
    vrampool::releaseBudget(pool, next->first);
  }
  for (const auto& stream : parts.streams) {
    if (!owned(stream)) continue;
    // Whoever lent an adopted stream may have destroyed it as the owner ended.
    if (stream->kind == StreamKind::Adopted) {
      parts.streams.abandon(*stream);
    } else {
      parts.streams.close(*stream);
    }
  }
  pool.observers.announceRoom();
}

// Streams.

StreamId Pool::createStream(OwnerId owner) {
  const std::shared_ptr<Device> opened = device();
  const StreamHandle handle = opened->createStream();
  try {
    return Streams::idOf(LockedPool(*core_).addStream(StreamKind::Owned, handle, owner));
  } catch (...) {
    opened->destroyStream(handle);
    throw;
  }
}

StreamId Pool::adoptStream(StreamHandle handle, OwnerId owner) {
  LockedPool locked(*core_);
  if (Stream* known = locked->streams.withHandle(handle, owner)) {
    if (known->index == kDefaultIndex) return kDefaultStream;
    known->openings++;
    return Streams::idOf(*known);
  }
  requireUsable(*locked->device, handle);
  return Streams::idOf(locked.addStream(StreamKind::Adopted, handle, owner));
}

void Pool::closeStream(StreamId id) {
  LockedPool locked(*core_);
  if (id == kDefaultStream) return;
  locked.await([&] { return locked->streams.open(id).accesses == 0; });
  Stream& stream = locked->streams.open(id);
  if (stream.openings > 1) {
    stream.openings--;
  } else {
    locked->streams.close(stream);
  }
}

StreamHandle Pool::streamHandle(StreamId id) const {
  return LockedPool(*core_)->streams.open(id).handle;
}

void Pool::synchronizeStream(StreamId id) {
  LockedPool locked(*core_);
  Stream& stream = locked->streams.open(id);
  requireNoCapture(*locked->device, stream.handle);
  const Epoch ended = stream.endEpoch();
  stream.accesses++;
  try {
    locked.goOutside(
        [handle = stream.handle](Device& device) { device.synchronizeStream(handle); });
  } catch (...) {
    stream.accesses--;
    throw;
  }
  stream.accesses--;
  stream.complete(ended);
}

void Pool::synchronize() {
  LockedPool locked(*core_);
  if (!locked.fence()) {
    locked.awaitKnownStreams();
    refuseFence("This call", core_->config);
  }
  // A deferred buffer goes back to its own stream, which is then busy again.
  locked->forEachArena([](Arena& arena) { arena.collectDeferred(); });
  if (locked->streams.anyForeignBusy()) locked.requireFence("This call");
}

// Graphs.

GraphId Pool::beginCapture(std::optional<StreamHandle> stream, OwnerId owner) {
  if (stream && *stream <= kLegacyStreamHandle) {
    throw Error(ErrorCode::InvalidArgument, "The default stream cannot capture a graph.");
  }
  auto guard = std::make_unique<CaptureGuard>(core_->info, CaptureGuard::OwnThread::MayCapture);
  LockedPool locked(*core_);
  const auto copying = [&](const auto& known) {
    return known->handle == stream && known->accesses > 0;
  };
  locked.await(
      [&] { return std::none_of(locked->streams.begin(), locked->streams.end(), copying); });
  // What they have finished cannot be learned during the capture.
  for (const auto& known : locked->streams) known->poll();
  return locked->graphs.begin(stream, owner, std::move(guard));
}

void Pool::endCapture(GraphId graph) {
  const LockedPool locked(*core_);
  requireGraph(locked, graph);
  locked->graphs.end(graph);
}

void Pool::releaseGraph(GraphId graph, bool anyStream) {
  const LockedPool locked(*core_);
  if (graph != kUndeclaredGraphs) requireGraph(locked, graph);
  core_->releaseGraph(graph, anyStream);
}

// Calls of adapted runtimes.

CallId Pool::beginCall() {
  const LockedPool locked(*core_);
  core_->settleCalls();
  Stream& unknown = locked->streams[kUnknownIndex];
  if (unknown.users == 0 && !unknown.busy()) unknown.onlyInCalls = true;
  core_->calls++;
  return core_->lastCall = std::max<CallId>(core_->lastCall + 1, 1);
}

void Pool::endCall(CallId call, bool finished) noexcept {
  PoolCore& pool = *core_;
  const Guard guard(pool.lock);
  pool.calls--;
  if (pool.closed) return;
  if (!finished) return pool.parts->streams.noteFailedCall();
  pool.settleCalls();
  for (const auto& stream : pool.parts->streams) {
    if (stream->identity && stream->call == call) stream->complete(stream->endEpoch());
  }
}

// Memory held.

Size Pool::overdraft() const {
  const LockedPool locked(*core_);
  return excess(locked->store.reserved(), locked->quota.limit());
}

Size Pool::limit() const { return LockedPool(*core_)->quota.limit(); }

void Pool::setLimit(Size bytes) {
  PoolCore& pool = *core_;
  const LockedPool locked(pool);
  const Size page = pool.config.pageSize;
  const Size device = std::min(pool.info.totalBytes, kMaxLimit);
  const Size limit = roundDown(std::min(bytes, device), page);
  if (limit == 0) {
    throw Error(
        ErrorCode::InvalidArgument,
        "A limit of " + formatSize(bytes) + " is less than one page of " + formatSize(page) + ".");
  }
  if (const Size most = locked->store.segments() ? limit : locked->arena.pages().range().size();
      limit > most) {
    throw Error(ErrorCode::Config, "Cannot raise the limit to " + formatSize(limit) +
                                       ": the device gave the pool addresses for " +
                                       formatSize(most) + " only.");
  }
  if (bytes > device) {
    pool.warn("The " + formatSize(bytes) +
              " of setLimit() is more than the device has, so the limit is " + formatSize(limit) +
              ".");
  }
  if (limit < locked->quota.reserve) {
    pool.warn("The limit of " + formatSize(limit) +
              " is below the reserve, which is lowered to it.");
  }
  pool.limitOrigin = "setLimit";
  pool.askedLimit = std::min(bytes, device);
  pool.limitIsDevice = bytes > device;
  locked->quota.reserve = std::min(locked->quota.reserve, limit);
  locked->quota.setLimit(limit);
  locked->store.setFloor(std::min(locked->quota.reserve, locked->store.floor()));
  if (Allotment* group = locked->store.group()) group->setLimit(pool.askedLimit);
  if (Recorder* recorder = pool.observers.recorder) {
    recorder->onEvent(TraceOp::Limit, kNoBudget, limit, kNoTag);
  }
  pool.observers.announceRoom();
}

void Pool::reserve(Size bytes) {
  PoolCore& pool = *core_;
  const std::lock_guard<std::mutex> oneAtATime(pool.reserving);
  LockedPool locked(pool);
  locked->device->requireHealthy();
  if (bytes <= pool.askedLimit &&
      raiseReserve(locked, std::min(roundUp(bytes, pool.config.pageSize), locked->quota.limit()))) {
    return pool.observers.announceRoom();
  }
  Shortage shortage = shortageOf(pool, bytes, {}, locked.deviceFreeBytes());
  const bool pastLimit =
      (bytes > pool.askedLimit && !pool.limitIsDevice) || bytes > locked->store.ceiling();
  shortage.reason = pastLimit ? ShortageReason::Limit : ShortageReason::Device;
  shortage.tagLimitBytes = 0;
  shortage.reserving = true;
  refuse(pool, shortage);
}

Size Pool::trim() {
  LockedPool locked(*core_);
  locked->device->requireHealthy();
  releasePinned(locked);
  return releaseDownTo(locked, 0);
}

Size Pool::releaseIdle() {
  LockedPool locked(*core_);
  const std::optional<Size> peak = locked->ledger.takeActivity();
  if (!peak) releasePinned(locked);
  return releaseDownTo(locked, peak ? 2 * *peak + kActiveMargin : 0);
}

void Pool::join(const std::shared_ptr<Allotment>& group) {
  const LockedPool locked(*core_);
  locked->store.join(group);
  locked->swapStore.join(group);
  group->setLimit(core_->askedLimit);
  locked->store.lookAtGroup();
}

bool Pool::trimTo(Size keep) {
  LockedPool locked(*core_);
  return trimDownTo(locked, keep);
}

// Tags and budgets.

TagId Pool::tag(const std::string& name) {
  if (name.size() > kMaxTagBytes) {
    throw Error(ErrorCode::InvalidArgument, "A tag has at most " + std::to_string(kMaxTagBytes) +
                                                " bytes, not " + std::to_string(name.size()) + ".");
  }
  const LockedPool locked(*core_);
  Ledger& ledger = locked->ledger;
  if (const std::optional<TagId> known = ledger.findTag(name)) return *known;
  const bool full = ledger.tagNames().size() > kMaxTags;
  if (full) {
    if (const std::optional<TagId> other = ledger.findTag(kOverflowTag)) return *other;
    core_->warn("A pool tells " + std::to_string(kMaxTags) +
                " tags apart, and counts later ones as " + quote(kOverflowTag) +
                ". Tag by kind of buffer, not by request.");
  }
  const TagId tag = ledger.addTag(full ? kOverflowTag : name);
  if (Recorder* recorder = core_->observers.recorder) recorder->onTag(tag, ledger.tagNames()[tag]);
  return tag;
}

std::string Pool::tagName(TagId tag) const {
  const LockedPool locked(*core_);
  locked->ledger.requireTag(tag);
  return locked->ledger.tagNames()[tag];
}

void Pool::setTagLimit(TagId tag, Size bytes) {
  const LockedPool locked(*core_);
  locked->ledger.requireTag(tag);
  locked->quota.setTagLimit(tag, bytes);
  core_->observers.announceRoom();
}

BudgetId Pool::tryOpenBudget(const BudgetRequest& request, Blocking blocking) {
  LockedPool locked(*core_, blocking);
  return openBudget(locked, request);
}

void Pool::claimBudget(BudgetId id) noexcept {
  const Guard guard(core_->lock);
  Budget* budget = core_->closed ? nullptr : core_->parts->quota.findBudget(id);
  if (budget != nullptr) budget->thread = std::this_thread::get_id();
}

Size Pool::releaseBudget(BudgetId id) noexcept {
  const Guard guard(core_->lock);
  const Budget* budget = core_->closed ? nullptr : core_->parts->quota.findBudget(id);
  if (budget == nullptr) return 0;
  const Size peak = peakOf(*budget);
  vrampool::releaseBudget(*core_, id);
  return peak;
}

BudgetFigures Pool::budgetFigures(BudgetId id) const {
  const LockedPool locked(*core_);
  Budget* budget = locked->quota.findBudget(id);
  if (budget == nullptr) return {};
  const Budget* work = admittedWork(budget);
  const bool resident = budget->role != Role::Running;
  BudgetFigures figures{peakOf(*budget), budget->wanted, 0,       spareOf(*budget), 0,
                        budget->tag,     budget->model,  resident};
  if (work != nullptr) {
    figures.size = work->size;
    figures.held = work->undrawn() + (resident ? 0 : work->drawn);
  }
  return figures;
}

void Pool::noteWanted(BudgetId id, Size bytes) noexcept {
  const Guard guard(core_->lock);
  Budget* budget = core_->closed ? nullptr : core_->parts->quota.findBudget(id);
  if (budget != nullptr) vrampool::noteWanted(*core_->parts, *budget, roundRequest(bytes));
}

void Pool::requireCouldFit(const BudgetRequest& request) {
  LockedPool locked(*core_);
  locked->ledger.requireTag(request.tag);
  const Account account = accountOf(locked->quota, request);
  const Size size = roundRequest(request.bytes);
  const auto couldFit = [&] {
    const Size tagLimit = locked->quota.tagLimit(account.tag);
    const Size modelLimit = locked->quota.modelLimit(account.model);
    const Size resident = locked->ledger.modelTotals(account.model).resident();
    const Allotment* group = locked->store.group();
    if (group != nullptr && size > group->limit()) return false;
    return size <= locked->quota.limit() && (tagLimit == 0 || size <= tagLimit) &&
           (modelLimit == 0 || size <= excess(modelLimit, resident));
  };
  if (couldFit()) return;
  const Size deviceFree = locked.deviceFreeBytes();
  if (!couldFit()) refuse(*core_, shortageOf(*core_, request.bytes, account, deviceFree));
}

OutOfMemory Pool::explainShortage(const BudgetRequest& request, const std::string& note) const {
  LockedPool locked(*core_);
  locked->ledger.requireTag(request.tag);
  const Size deviceFree = locked.deviceFreeBytes();
  Shortage shortage =
      shortageOf(*core_, request.bytes, accountOf(locked->quota, request), deviceFree);
  shortage.note = note;
  return OutOfMemory(shortage);
}

// Observation.

Stats Pool::stats() const {
  LockedPool locked(*core_);
  return statsOf(*core_, locked.deviceFreeBytes());
}

void Pool::resetPeaks() {
  const LockedPool locked(*core_);
  locked->ledger.resetPeaks();
  locked->store.setPeak(0);
}

std::uint32_t Pool::startMeter() { return LockedPool(*core_)->ledger.startMeter(); }

Size Pool::stopMeter(std::uint32_t meter) noexcept {
  const Guard guard(core_->lock);
  return core_->closed ? 0 : core_->parts->ledger.stopMeter(meter);
}

MemoryMap Pool::memoryMap() const {
  const LockedPool locked(*core_);
  return mapMemory(*core_->parts);
}

void Pool::validate() const {
  const LockedPool locked(*core_);
  validateParts(*core_->parts);
}

void Pool::setRecorder(Recorder* recorder) noexcept {
  const Guard guard(core_->lock);
  core_->observers.recorder = recorder;
  if (recorder == nullptr || core_->closed) return;
  const std::vector<std::string>& names = core_->parts->ledger.tagNames();
  for (std::size_t tag = 1; tag < names.size(); tag++) {
    recorder->onTag(static_cast<TagId>(tag), names[tag]);
  }
}

void Pool::setReclaimer(Reclaimer* reclaimer) noexcept {
  const Guard guard(core_->lock);
  core_->reclaimer = reclaimer;
}

void Pool::addListener(Listener* listener) {
  const LockedPool locked(*core_);
  core_->observers.listeners.push_back(listener);
}

void Pool::removeListener(Listener* listener) noexcept {
  const Guard guard(core_->lock);
  std::vector<Listener*>& listeners = core_->observers.listeners;
  listeners.erase(std::remove(listeners.begin(), listeners.end(), listener), listeners.end());
}

void Pool::watchForRoom() noexcept {
  const Guard guard(core_->lock);
  core_->observers.watched = true;
}

void Pool::close() noexcept {
  PoolCore& pool = *core_;
  Guard guard(pool.lock);
  if (pool.closed) return;
  pool.closed = true;
  for (Listener* listener : pool.observers.listeners) listener->onClose();
  pool.returned.notify_all();
  pool.returned.wait(guard, [&] { return pool.outside == 0; });

  // Every other call now stops at `closed`, so the rest needs no lock.
  guard.unlock();
  pool.parts->graphs.endAll();
  if (pool.parts->store.reserved() == 0 || finishAllWork(*pool.parts)) return pool.parts.reset();
  try {
    pool.warn(
        "A pool was closed during a graph capture, or with work on a stream that it cannot "
        "watch while it may not wait for the whole GPU. Its memory stays taken.");
  } catch (const std::exception&) {
    return;
  }
}

bool Pool::closed() const noexcept {
  const Guard guard(core_->lock);
  return core_->closed;
}

bool Pool::lockedByThisThread() const noexcept { return core_->lock.heldByThisThread(); }

}  // namespace vrampool
