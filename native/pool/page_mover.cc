#include "pool/page_mover.h"

#include <algorithm>

#include "pool/buffers.h"

namespace vrampool {
namespace {

/// Pages move this much at a time, so that a restore can follow close behind an eviction.
constexpr Size kBatchBytes = 16 * kMiB;

/// Gives `move` a stream of its own, so that its copies wait behind nobody's kernels. The hold
/// keeps the device open until the stream is destroyed.
template <class Move>
auto withCopyStream(LockedPool& locked, const Move& move) {
  Device& device = *locked->device;
  std::optional<StreamHandle> stream;
  locked.beginHold();
  const ScopeExit end([&] {
    if (stream) device.destroyStream(*stream);
    locked.endHold();
  });
  locked.unlocked([&] { stream = device.createStream(); });
  return move(stream.value_or(0));
}

}  // namespace

void PageMover::evict(Size bytes, Destination to) {
  locked_->device->requireHealthy();
  if (model_.arena() != nullptr && !model_.detached()) finishWork();
  // Scratch and free pages need no copy, so they go first.
  if (const auto drop = locked_->models.dropScratch(); drop && model_.scratchBytes() > 0) {
    bytes = excess(bytes, model_.scratchBytes());
    locked_.unlocked([&] { drop(model_.id()); });
  }
  if (model_.arena() == nullptr) {
    model_.detach();
    return locked_->models.announceMove(model_, TraceOp::Sleep, 0);
  }
  // The free pages of an awake model count as the pool's cache already, and not towards `bytes`.
  const Size mapped = model_.mappedBytes() - (model_.detached() ? 0 : arena().heap.wholeBytes());
  Trimmer(locked_).releaseFreePages(arena(), kMaxLimit, to);
  // A move that failed may have left pages above the boundary.
  locked_.execute(pages().evict(residency_.boundary(), pages().end(), to));
  try {
    saveDownTo(boundaryFor(excess(bytes, excess(mapped, model_.mappedBytes()))), to);
  } catch (...) {
    if (!locked_.closed()) dropCopiesBelowBoundary();
    throw;
  }
}

// A deferred buffer goes back to its own stream, which may then need a second wait.
void PageMover::finishWork() {
  locked_->calls.settle();
  for (int waits = 0; waits < 2; waits++) {
    const bool deferred = arena().deferrals.anyWaiting();
    if (locked_->device->fencesAreHarmless() || needsFence()) {
      locked_.requireFence("The model " + quote(model_.name()) +
                           " has work on a stream that the pool cannot watch, so its sleep");
    } else {
      locked_.awaitKnownStreams();
    }
    arena().collectDeferred();
    if (!deferred) return;
  }
}

// No call of a runtime is under way for a model that goes to sleep, whatever other models do. So a
// stream that only such calls use has none of this model's work.
bool PageMover::needsFence() const {
  const Streams& streams = locked_->streams;
  const auto unproven = [&](StreamIndex index) {
    const Stream& stream = streams[index];
    if (index == kIdleIndex) return false;
    return stream.kind == StreamKind::Foreign ? !streams.finishesWithCalls(stream)
                                              : !stream.observable();
  };
  for (const Block* block = pages().first(); block != nullptr; block = block->next) {
    const bool pending =
        isFree(block) && !streams.isComplete({block->stream, block->free.pending.epoch});
    if ((block->isBuffer() || pending) && unproven(block->stream)) return true;
  }
  for (const auto& [block, entry] : arena().deferrals.entries()) {
    for (const Stamp& use : entry.uses) {
      if (unproven(use.stream)) return true;
    }
  }
  return false;
}

Address PageMover::boundaryFor(Size bytes) const {
  Address boundary = std::min(residency_.boundary(), pages().end());
  const Residency::Pages live = Residency::livePages(arena(), 0, boundary);
  for (auto page = live.rbegin(); page != live.rend() && bytes > 0; ++page) {
    boundary = page->address;
    bytes = excess(bytes, page->size);
  }
  return bytes > 0 ? pages().range().address() : boundary;
}

// Room for every copy is found first, so that a full disk fails the eviction before any page moves.
void PageMover::saveDownTo(Address target, Destination to) {
  withCopyStream(locked_, [&](StreamHandle stream) {
    const Residency::Pages leaving = Residency::livePages(arena(), target, residency_.boundary());
    locked_.unlocked(
        [&, &swapStore = locked_->swapStore] { residency_.secure(leaving, swapStore); });
    locked_.await([&] { return !arena().backing->remapping(); });
    model_.detach();
    locked_->models.announceMove(model_, TraceOp::Sleep, Residency::savedBytesAt(arena(), target));

    Address end = std::min(residency_.boundary(), pages().end());
    Address mappedEnd = end;
    const auto unmapSaved = [&] {
      if (end == mappedEnd) return;
      locked_.execute(pages().evict(end, std::exchange(mappedEnd, end), to));
      locked_.notifyWaiters();
    };
    while (end > target) {
      const Address begin = arena().heap.pages()->floor(std::max(target, excess(end, kBatchBytes)));
      transfer(begin, end, Direction::Save, stream, unmapSaved);
      residency_.moveBoundary(begin, arena(), locked_->ledger);
      end = begin;
    }
    unmapSaved();
  });
}

bool PageMover::restore(Size atMost) {
  if (!model_.detached()) return true;
  if (model_.arena() != nullptr && !restorePages(atMost)) return false;
  model_.wake();
  locked_->models.announceMove(model_, TraceOp::Wake,
                               locked_->ledger.modelTotals(model_.id()).resident());
  return true;
}

bool PageMover::restorePages(Size atMost) {
  locked_->device->requireHealthy();
  locked_->store.lookAtGroup();
  Trimmer(locked_).releaseFreePages(arena(), kMaxLimit, Destination::Store);
  return withCopyStream(locked_, [&](StreamHandle stream) {
    Address mappedEnd = residency_.boundary();
    const auto mapNext = [&] {
      if (mappedEnd >= pages().end()) return;
      const Address end =
          arena().heap.pages()->ceiling(std::min(mappedEnd + kBatchBytes, pages().end()));
      const Size bytes = pages().evictedBytes(mappedEnd, end);
      if (bytes > atMost || !map(mappedEnd, end, bytes)) return;
      mappedEnd = end;
      atMost -= bytes;
    };
    mapNext();
    while (residency_.boundary() < pages().end()) {
      const Address end = mappedEnd;
      if (end == residency_.boundary()) return false;
      transfer(residency_.boundary(), end, Direction::Restore, stream, mapNext);
      residency_.moveBoundary(end, arena(), locked_->ledger);
      dropCopiesBelowBoundary();
    }
    locked_.unlocked([&] { residency_.dropCopies(); });
    return true;
  });
}

// Pages come from evictions that are under way, before any arena loses its cache.
bool PageMover::map(Address begin, Address end, Size bytes) {
  PageStore& store = locked_->store;
  const auto fits = [&] { return bytes <= store.room(locked_->bounds.ceiling()); };
  for (bool looked = false; bytes > 0;) {
    locked_->device->requireHealthy();
    locked_.await([&] { return fits() || !locked_->models.evicting(); });
    if (fits()) {
      if (locked_.execute(pages().restore(begin, end))) break;
    } else if (store.refused() && !std::exchange(looked, true)) {
      locked_.execute(store.look());
    } else if (!Trimmer(locked_).gatherFreePages(bytes, nullptr, true) && !locked_.awaitClaim()) {
      return false;
    }
  }
  return true;
}

// `meanwhile` runs with the lock while the bytes are on their way, so that the link is not idle
// while the pages of a neighbouring batch are mapped or unmapped.
template <class Meanwhile>
void PageMover::transfer(Address begin, Address end, Direction direction, StreamHandle stream,
                         const Meanwhile& meanwhile) {
  const Residency::Pages live = Residency::livePages(arena(), begin, end);
  SwapStore::Transfer transfer(locked_->swapStore, direction, stream);
  try {
    locked_.unlocked([&] { residency_.queue(live, transfer); });
    meanwhile();
    locked_.unlocked([&] { transfer.finish(); });
  } catch (...) {
    locked_.unlocked([&] { transfer.abandon(); });
    throw;
  }
}

void PageMover::dropCopiesBelowBoundary() {
  locked_.unlocked([&, below = residency_.boundary()] { residency_.dropCopies(below); });
}

void PageMover::clear() {
  locked_->graphs.releaseModel(model_.id(), [&](Block* buffer, bool freed) {
    if (freed) Buffers(*locked_).free(buffer);
  });
  const bool empty = locked_->ledger.modelTotals(model_.id()).resident() == 0;
  if (model_.arena() == nullptr) {
    if (empty) model_.wake();
    return;
  }
  // Pages that a foreign stream may still use stay in the arena, until a request needs them.
  locked_->calls.settle();
  if (arena().foreignHasMemory()) locked_.awaitFrees(false);
  Trimmer(locked_).releaseFreePages(arena(), kMaxLimit, Destination::Store);

  const Address begin = pages().range().address();
  const Address end = begin + pages().range().size();
  if (model_.detached() && (empty || model_.closed())) {
    residency_.moveBoundary(begin, arena(), locked_->ledger);
    locked_.execute(pages().evict(begin, pages().end(), Destination::Store));
    locked_.unlocked([&] { residency_.dropCopies(); });
  }
  if (empty && model_.pageBytes() == 0) model_.wake();
  locked_.unlocked([&, &swapStore = locked_->swapStore] { swapStore.dropStale(begin, end); });
}

}  // namespace vrampool
