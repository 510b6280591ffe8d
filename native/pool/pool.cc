#include "pool/pool.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "pool/budgets.h"
#include "pool/buffers.h"
#include "pool/inspect.h"
#include "pool/report.h"
#include "pool/stream_registry.h"
#include "pool/trimmer.h"

namespace vrampool {
namespace {

constexpr const char* kOverflowTag = "(other)";
/// What a pool that is in use keeps above twice its recent peak.
constexpr Size kActiveMargin = 32 * kMiB;

void requireGraph(const Graphs& graphs, GraphId graph) {
  if (!graphs.exists(graph))
    throw Error(ErrorCode::Freed, "The graph's memory was already released.");
}

}  // namespace

Pool::Pool(const std::shared_ptr<Device>& device, const PoolConfig& config, WarningSink warn)
    : core_(std::make_unique<PoolCore>(device, config, std::move(warn))) {}

Pool::~Pool() {
  close();
  if (core_->leaked()) std::ignore = core_.release();
}

const PoolConfig& Pool::config() const noexcept { return core_->setup().config(); }

const DeviceInfo& Pool::deviceInfo() const noexcept { return core_->setup().info(); }

std::shared_ptr<Device> Pool::device() const { return LockedPool(*core_)->device; }

// Buffers. Their allocation is in allocate.cc.

[[gnu::flatten]] bool Pool::free(Handle buffer) {
  if (core_->guardBytes().enabled()) return core_->guardBytes().checkAndFree(buffer);
  const LockedPool locked(*core_);
  Buffers buffers(*locked);
  buffers.free(buffers.find(buffer));
  return true;
}

bool Pool::freeFinished(Handle buffer) {
  if (core_->guardBytes().enabled()) return core_->guardBytes().checkAndFree(buffer);
  const LockedPool locked(*core_);
  Buffers buffers(*locked);
  buffers.freeFinished(buffers.find(buffer));
  return true;
}

void Pool::usedOn(Handle buffer, StreamId id) {
  const LockedPool locked(*core_);
  Stream& stream = locked->streams.open(id);
  Block* block = Buffers(*locked).findAwake(buffer);
  Buffers(*locked).addUse(block, stream);
  if (!locked->graphs.suspects(stream)) return;
  if (const auto capture = locked->graphs.captureOn(stream.handle))
    locked->graphs.add(block, *capture, false);
}

void Pool::usedOnForeignStream(Handle buffer, StreamHandle handle) {
  LockedPool locked(*core_);
  const std::optional<Capture> capture = locked->graphs.captureOn(handle);
  Stream& stream = foreignStream(locked, handle, capture.has_value());
  // The handle is alive now, which is the one chance to learn its progress without a fence.
  if (stream.identity && stream.busy()) stream.pollThrough(handle);
  stream.onlyInCalls = false;
  Block* block = Buffers(*locked).findAwake(buffer);
  Buffers(*locked).addUse(block, stream);
  if (capture) locked->graphs.add(block, *capture, false);
}

void Pool::requireAwake(Handle buffer) const {
  std::ignore = Buffers(*LockedPool(*core_)).findAwake(buffer);
}

// Owners.

Handle Pool::transfer(Handle buffer) { return Buffers(*LockedPool(*core_)).transfer(buffer); }

BufferInfo Pool::receive(Handle token, OwnerId owner) {
  return Buffers(*LockedPool(*core_)).receive(token, owner);
}

void Pool::releaseOwner(OwnerId owner) noexcept {
  LockedPool locked(*core_, std::nothrow);
  if (owner == kNoOwner) return;
  locked.awaitOrClose([&] { return !locked->streams.anyAccessedOf(owner); });
  if (locked.closed()) return;
  Buffers(*locked).freeAllOf(owner);
  Budgets(locked).releaseAllOf(owner);
  locked->streams.closeAllOf(owner);
  locked->notifier.announceRoom();
}

// Streams. Opening and closing them is in stream_registry.cc.

StreamHandle Pool::streamHandle(StreamId id) const {
  return LockedPool(*core_)->streams.open(id).handle;
}

void Pool::synchronize() {
  LockedPool locked(*core_);
  if (!locked.fence()) {
    locked.awaitKnownStreams();
    locked.refuseFence("This call");
  }
  // A deferred buffer goes back to its own stream, which is then busy again.
  locked->arenas.forEachAttached([](Arena& arena) { arena.collectDeferred(); });
  if (locked->streams.anyForeignBusy()) locked.requireFence("This call");
}

// Graphs.

GraphId Pool::beginCapture(std::optional<StreamHandle> stream, OwnerId owner) {
  if (stream && *stream <= kLegacyStreamHandle) {
    throw Error(ErrorCode::InvalidArgument, "The default stream cannot capture a graph.");
  }
  auto guard = std::make_unique<CaptureGuard>(deviceInfo(), CaptureGuard::OwnThread::MayCapture);
  LockedPool locked(*core_);
  const auto copying = [&](const auto& known) {
    return known->handle == stream && known->accesses > 0;
  };
  locked.await(
      [&] { return std::none_of(locked->streams.begin(), locked->streams.end(), copying); });
  // What the streams have finished cannot be learned during the capture.
  for (const auto& known : locked->streams) known->poll();
  return locked->graphs.begin(stream, owner, std::move(guard));
}

void Pool::endCapture(GraphId graph) {
  const LockedPool locked(*core_);
  requireGraph(locked->graphs, graph);
  locked->graphs.end(graph);
}

void Pool::releaseGraph(GraphId graph, bool anyStream) {
  const LockedPool locked(*core_);
  if (graph != kUndeclaredGraphs) requireGraph(locked->graphs, graph);
  Buffers(*locked).releaseGraph(graph, anyStream);
}

// Calls of adapted runtimes.

CallId Pool::beginCall() { return LockedPool(*core_)->calls.begin(); }

void Pool::endCall(CallId call, bool finished) noexcept {
  const LockedPool locked(*core_, std::nothrow);
  if (!locked.closed()) locked->calls.end(call, finished);
}

// Memory held.

Size Pool::overdraft() const {
  const LockedPool locked(*core_);
  return excess(locked->store.reserved(), locked->quota.limit());
}

Size Pool::limit() const { return LockedPool(*core_)->quota.limit(); }

void Pool::setLimit(Size bytes) {
  const LockedPool locked(*core_);
  const bool segments = locked->store.segments();
  locked->bounds.setLimit(bytes,
                          segments ? kMaxLimit : locked->arenas.shared().pages().range().size());
  locked->notifier.record(TraceOp::Limit, locked->quota.limit(), kNoTag);
  locked->notifier.announceRoom();
}

void Pool::reserve(Size bytes) {
  LockedPool locked(*core_);
  Bounds& bounds = locked->bounds;
  if (bounds.raiseReserve(locked, bytes)) return locked->notifier.announceRoom();
  Shortage shortage = Report(locked).shortage(bytes, {});
  const bool pastLimit =
      (bytes > bounds.askedLimit() && !bounds.limitIsDevice()) || bytes > locked->store.ceiling();
  shortage.reason = pastLimit ? ShortageReason::Limit : ShortageReason::Device;
  shortage.tagLimitBytes = 0;
  shortage.reserving = true;
  locked->notifier.refuse(shortage);
}

Size Pool::trim() {
  LockedPool locked(*core_);
  locked->device->requireHealthy();
  Trimmer(locked).releasePinned();
  return Trimmer(locked).releaseDownTo(0);
}

Size Pool::releaseIdle() {
  LockedPool locked(*core_);
  const std::optional<Size> peak = locked->ledger.takeActivity();
  if (!peak) Trimmer(locked).releasePinned();
  return Trimmer(locked).releaseDownTo(peak ? 2 * *peak + kActiveMargin : 0);
}

void Pool::join(const std::shared_ptr<Allotment>& group) {
  const LockedPool locked(*core_);
  locked->store.join(group);
  locked->swapStore.join(group);
  group->setLimit(locked->bounds.askedLimit());
  locked->store.lookAtGroup();
}

bool Pool::trimTo(Size keep) {
  LockedPool locked(*core_);
  return Trimmer(locked).trimTo(keep);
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
    locked.setup().warn("A pool tells " + std::to_string(kMaxTags) +
                        " tags apart, and counts later ones as " + quote(kOverflowTag) +
                        ". Tag by kind of buffer, not by request.");
  }
  const TagId tag = ledger.addTag(full ? kOverflowTag : name);
  locked->notifier.recordTag(tag, ledger.tagNames()[tag]);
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
  locked->notifier.announceRoom();
}

BudgetId Pool::tryOpenBudget(const BudgetRequest& request, Blocking blocking) {
  LockedPool locked(*core_, blocking);
  return Budgets(locked).open(request);
}

void Pool::claimBudget(BudgetId id) noexcept {
  const LockedPool locked(*core_, std::nothrow);
  Budget* budget = locked.closed() ? nullptr : locked->quota.findBudget(id);
  if (budget != nullptr) budget->thread = std::this_thread::get_id();
}

Size Pool::releaseBudget(BudgetId id) noexcept {
  LockedPool locked(*core_, std::nothrow);
  return locked.closed() ? 0 : Budgets(locked).release(id);
}

BudgetFigures Pool::budgetFigures(BudgetId id) const {
  LockedPool locked(*core_);
  return Budgets(locked).figures(id);
}

void Pool::noteWanted(BudgetId id, Size bytes) noexcept {
  LockedPool locked(*core_, std::nothrow);
  Budget* budget = locked.closed() ? nullptr : locked->quota.findBudget(id);
  if (budget != nullptr) Budgets(locked).noteWanted(*budget, roundRequest(bytes));
}

void Pool::requireCouldFit(const BudgetRequest& request) {
  LockedPool locked(*core_);
  locked->ledger.requireTag(request.tag);
  const Account account = Budgets(locked).accountOf(request);
  const Size size = roundRequest(request.bytes);
  const auto couldFit = [&] {
    const Allotment* group = locked->store.group();
    return (group == nullptr || size <= group->limit()) && locked->quota.couldAdmit(size, account);
  };
  if (couldFit()) return;
  // A limit may be raised while the report asks the device.
  const Report report(locked);
  if (!couldFit()) locked->notifier.refuse(report.shortage(request.bytes, account));
}

OutOfMemory Pool::explainShortage(const BudgetRequest& request, const std::string& note) const {
  LockedPool locked(*core_);
  locked->ledger.requireTag(request.tag);
  const Report report(locked);
  Shortage shortage = report.shortage(request.bytes, Budgets(locked).accountOf(request));
  shortage.note = note;
  return OutOfMemory(shortage);
}

// Observation.

Stats Pool::stats() const {
  LockedPool locked(*core_);
  return Report(locked).stats();
}

void Pool::resetPeaks() {
  const LockedPool locked(*core_);
  locked->ledger.resetPeaks();
  locked->store.setPeak(0);
}

std::uint32_t Pool::startMeter() { return LockedPool(*core_)->ledger.startMeter(); }

Size Pool::stopMeter(std::uint32_t meter) noexcept {
  const LockedPool locked(*core_, std::nothrow);
  return locked.closed() ? 0 : locked->ledger.stopMeter(meter);
}

MemoryMap Pool::memoryMap() const { return mapMemory(*LockedPool(*core_)); }

void Pool::validate() const { validateParts(*LockedPool(*core_)); }

void Pool::setRecorder(Recorder* recorder) noexcept {
  const LockedPool locked(*core_, std::nothrow);
  if (locked.closed()) return;
  locked->notifier.setRecorder(recorder);
  const std::vector<std::string>& names = locked->ledger.tagNames();
  for (std::size_t tag = 1; tag < names.size(); tag++) {
    locked->notifier.recordTag(static_cast<TagId>(tag), names[tag]);
  }
}

void Pool::setReclaimer(Reclaimer* reclaimer) noexcept { core_->setReclaimer(reclaimer); }

void Pool::addListener(Listener* listener) { LockedPool(*core_)->notifier.add(listener); }

void Pool::removeListener(Listener* listener) noexcept {
  const LockedPool locked(*core_, std::nothrow);
  if (!locked.closed()) locked->notifier.remove(listener);
}

void Pool::watchForRoom() noexcept {
  const LockedPool locked(*core_, std::nothrow);
  if (!locked.closed()) locked->notifier.watchForRoom();
}

void Pool::close() noexcept { core_->close(); }

bool Pool::closed() const noexcept { return LockedPool(*core_, std::nothrow).closed(); }

bool Pool::lockedByThisThread() const noexcept { return core_->lockedByThisThread(); }

}  // namespace vrampool
