#include "pool/page_mover.h"

#include <algorithm>

#include "base/format.h"
#include "pool/trimmer.h"

namespace vrampool {
namespace {

using Direction = SwapStore::Transfer::Direction;

/// Pages move this much at a time, so that a restore can follow close behind an eviction.
constexpr Size kBatchBytes = 16 * kMiB;

/// A stream for one eviction or restore, so that it waits behind nobody's kernels.
/// Closing the pool waits for its end.
class CopyStream {
 public:
  explicit CopyStream(LockedPool& locked) : CopyStream(locked.pool()) {
    locked.goOutside([&](Device& device) { handle_ = device.createStream(); });
  }
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  ~CopyStream() {
    if (handle_) pool_.parts->device->destroyStream(*handle_);
    pool_.outside--;
    pool_.returned.notify_all();
  }

  [[nodiscard]] StreamHandle handle() const { return handle_.value_or(0); }

 private:
  // Once this has run, the destructor does too, whatever the other constructor throws.
  explicit CopyStream(PoolCore& pool) : pool_(pool) { pool.outside++; }

  PoolCore& pool_;
  std::optional<StreamHandle> handle_;
};

// No call of a runtime is under way for a model that goes to sleep, whatever other models do.
bool needsFence(const Parts& parts, const Model& model) {
  const auto unproven = [&](StreamIndex index) {
    const Stream& stream = parts.streams[index];
    return stream.kind == StreamKind::Foreign ? !parts.streams.finishesWithCalls(stream)
                                              : !stream.observable();
  };
  const Arena& arena = *model.arena;
  std::vector<bool> involved(parts.streams.size());
  for (const Block* block = arena.pages().first(); block != nullptr; block = block->next) {
    const bool pending =
        isFree(block) && !parts.streams.isComplete({block->stream, block->free.pending.epoch});
    if (block->isBuffer() || pending) involved[block->stream] = true;
  }
  for (const auto& [block, entry] : arena.deferrals.entries()) {
    for (const Stamp& use : entry.uses) involved[use.stream] = true;
  }
  for (std::size_t index = 0; index < involved.size(); index++) {
    if (involved[index] && index != kIdleIndex && unproven(index)) return true;
  }
  return false;
}

// A deferred buffer goes back to its own stream, which may then need a second wait.
void finishWork(LockedPool& locked, Model& model) {
  locked.pool().settleCalls();
  for (int waits = 0; waits < 2; waits++) {
    const bool deferred = model.arena->deferrals.anyWaiting();
    if (locked->device->fencesAreHarmless() || needsFence(*locked.pool().parts, model)) {
      locked.requireFence("The model " + quote(model.name) +
                          " has work on a stream that the pool cannot watch, so its sleep");
    } else {
      locked.awaitKnownStreams();
    }
    model.arena->collectDeferred();
    if (!deferred) return;
  }
}

// Pages come from evictions that are under way, before any arena loses its cache.
bool bringBack(LockedPool& locked, PageBacking& pages, Address begin, Address end) {
  const PageStore& store = locked->store;
  const Size bytes = pages.awayBytes(begin, end);
  const auto fits = [&] { return bytes <= store.room(locked->ceiling()); };
  for (bool looked = false; bytes > 0;) {
    locked->device->requireHealthy();
    locked.await([&] { return fits() || locked.pool().evictions == 0; });
    if (fits()) {
      if (locked.execute(pages.bringBack(begin, end))) break;
    } else if (store.refused() && !std::exchange(looked, true)) {
      locked.execute(locked->store.look());
    } else if (!gatherFreePages(locked, bytes, nullptr, true) && !locked.awaitClaim()) {
      return false;
    }
  }
  return true;
}

/// Where the boundary must go for the model to give up `bytes` more.
Address boundaryFor(const Model& model, Size bytes) {
  Address boundary = std::min(model.residency.boundary(), model.arena->pages().end());
  const Residency::Pages pages = Residency::livePages(*model.arena, 0, boundary);
  for (auto page = pages.rbegin(); page != pages.rend() && bytes > 0; ++page) {
    boundary = page->address;
    bytes = excess(bytes, page->size);
  }
  return bytes > 0 ? model.arena->pages().range().address() : boundary;
}

/// `meanwhile` runs with the lock while the bytes are on their way, so that the link is not idle
/// while the pages of a neighbouring batch are mapped or unmapped.
template <class Meanwhile>
void transfer(LockedPool& locked, Model& model, Address begin, Address end, Direction direction,
              const CopyStream& stream, const Meanwhile& meanwhile) {
  const Residency::Pages pages = Residency::livePages(*model.arena, begin, end);
  SwapStore::Transfer transfer(locked->swapStore, direction, stream.handle());
  try {
    locked.goOutside([&](Device& /*device*/) { model.residency.queue(pages, transfer); });
    meanwhile();
    locked.goOutside([&](Device& /*device*/) { transfer.finish(); });
  } catch (...) {
    locked.goOutside([&](Device& /*device*/) { transfer.abandon(); });
    throw;
  }
}

void dropCopies(LockedPool& locked, Residency& residency) {
  locked.goOutside(
      [&, below = residency.boundary()](Device& /*device*/) { residency.dropCopies(below); });
}

void saveDownTo(LockedPool& locked, ModelId id, Address target, Destination to) {
  Model& model = locked->models[id];
  Arena& arena = *model.arena;
  Residency& residency = model.residency;
  const CopyStream stream(locked);
  const Residency::Pages leaving = Residency::livePages(arena, target, residency.boundary());
  locked.goOutside(
      [&, &store = locked->swapStore](Device& /*device*/) { residency.secure(leaving, store); });
  locked.await([&] { return !arena.backing->remapping(); });
  residency.detach();
  locked.pool().noteMove(id, TraceOp::Sleep, Residency::savedBytesAt(arena, target));

  Address end = std::min(residency.boundary(), arena.pages().end());
  Address mappedEnd = end;
  const auto giveUpSaved = [&] {
    if (end == mappedEnd) return;
    locked.execute(arena.pages().sendAway(end, std::exchange(mappedEnd, end), to));
    locked.pool().returned.notify_all();
  };
  while (end > target) {
    const Address begin = arena.heap.pages()->floor(std::max(target, excess(end, kBatchBytes)));
    transfer(locked, model, begin, end, Direction::Save, stream, giveUpSaved);
    residency.moveBoundary(end = begin, arena, locked->ledger);
  }
  giveUpSaved();
}

}  // namespace

void evictPages(LockedPool& locked, ModelId id, Size bytes, Destination to) {
  Model& model = locked->models[id];
  Residency& residency = model.residency;
  locked->device->requireHealthy();
  if (model.arena && !residency.detached()) finishWork(locked, model);
  // What needs no copy goes first.
  if (const auto drop = locked.pool().dropScratch; drop && model.scratchBytes > 0) {
    bytes = excess(bytes, model.scratchBytes);
    locked.goOutside([&](Device& /*device*/) { drop(id); });
  }
  if (!model.arena) {
    residency.detach();
    return locked.pool().noteMove(id, TraceOp::Sleep, 0);
  }
  PageBacking& pages = model.arena->pages();
  // The free pages of an awake model count as the pool's cache already.
  const Size mapped =
      model.mappedBytes() - (residency.detached() ? 0 : model.arena->heap.wholeBytes());
  releaseFreePages(locked, *model.arena, kMaxLimit, to);
  // A move that failed may have left pages above the boundary.
  locked.execute(pages.sendAway(residency.boundary(), pages.end(), to));
  try {
    saveDownTo(locked, id, boundaryFor(model, excess(bytes, excess(mapped, model.mappedBytes()))),
               to);
  } catch (...) {
    if (!locked.pool().closed) dropCopies(locked, residency);
    throw;
  }
}

bool restorePages(LockedPool& locked, ModelId id) {
  Model& model = locked->models[id];
  Residency& residency = model.residency;
  if (model.arena) {
    Arena& arena = *model.arena;
    locked->device->requireHealthy();
    locked->store.lookAtGroup();
    releaseFreePages(locked, arena, kMaxLimit, Destination::Store);
    const CopyStream stream(locked);
    Address mappedEnd = residency.boundary();
    const auto mapNext = [&] {
      if (mappedEnd >= arena.pages().end()) return;
      const Address end =
          arena.heap.pages()->ceiling(std::min(mappedEnd + kBatchBytes, arena.pages().end()));
      if (bringBack(locked, arena.pages(), mappedEnd, end)) mappedEnd = end;
    };
    mapNext();
    while (residency.boundary() < arena.pages().end()) {
      const Address end = mappedEnd;
      if (end == residency.boundary()) return false;
      transfer(locked, model, residency.boundary(), end, Direction::Restore, stream, mapNext);
      residency.moveBoundary(end, arena, locked->ledger);
      dropCopies(locked, residency);
    }
    locked.goOutside([&](Device& /*device*/) { residency.dropCopies(); });
  }
  residency.wake();
  locked.pool().noteMove(id, TraceOp::Wake, locked->ledger.modelTotals(id).resident());
  return true;
}

void discardPages(LockedPool& locked, Model& model) {
  PageBacking& pages = model.arena->pages();
  model.residency.moveBoundary(pages.range().address(), *model.arena, locked->ledger);
  locked.execute(pages.sendAway(pages.range().address(), pages.end(), Destination::Store));
  locked.goOutside([&](Device& /*device*/) { model.residency.dropCopies(); });
}

}  // namespace vrampool
