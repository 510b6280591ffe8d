#include "pool/trimmer.h"

#include <utility>

namespace vrampool {

Size Trimmer::releaseFreePages(Arena& arena, Size most, Destination to) {
  locked_.await([&] { return !arena.backing->remapping(); });
  arena.gatherIdle();
  const Size before = arena.heap.wholeBytes();
  auto operation = arena.release(most, to);
  const Size bytes = before - arena.heap.wholeBytes();
  locked_.execute(std::move(operation));
  return bytes;
}

// An arena's model may have begun to sleep while the lock was let go.
Size Trimmer::releaseUnlessDetached(Arena& arena, Size most, Destination to) {
  locked_.await([&] { return !arena.backing->remapping(); });
  return arenas_.isDetached(arena) ? 0 : releaseFreePages(arena, most, to);
}

// A deferred buffer goes back to its own stream, which may then need the second fence.
void Trimmer::fenceForeignStreams(Arena& arena) {
  for (int fences = 0; fences < 2; fences++) {
    arena.collectDeferred();
    if (!arena.foreignHasMemory() || !locked_.fence()) return;
  }
}

bool Trimmer::gatherFreePages(Size bytes, Arena* except, bool lastResort) {
  if (locked_->models.empty() || store_.segments()) return false;
  const Size limit = locked_->bounds.ceiling();
  const Size others = excess(arenas_.wholeBytes(except), store_.owed(limit));
  const Size room = store_.room(limit);
  const Size largest =
      except != nullptr ? arenas_.largestFit(room) : room + others + store_.largestPage();
  if (others == 0 || largest < bytes) return false;

  const Size own = except != nullptr ? except->heap.wholeBytes() : 0;
  const Size wanted = roundUp(std::max(excess(bytes, room + own), Size{1}), store_.largestPage());
  locked_.allowance().beforeMapping(wanted);
  locked_->calls.settle();
  Size gathered = 0;
  // Pages that queued work may still use come free after a wait, or a few.
  for (int waits = 0; gathered == 0 && waits <= 3; waits++) {
    // Even with nothing to wait for it looks again, since work may have ended since the last look.
    if (waits > 0) locked_.awaitFrees(lastResort && waits > 1);
    arenas_.forEachAttached([&](Arena& arena) {
      if (&arena == except || gathered >= wanted) return;
      if (&arena == &arenas_.shared()) arena.slabs.shrink();
      if (arena.backing->remapping()) locked_.allowance().beforeWaiting();
      const Size most = roundUp(wanted - gathered, store_.largestPage());
      gathered += releaseUnlessDetached(arena, most, Destination::Store);
    });
  }
  return gathered > 0;
}

Size Trimmer::releaseDownTo(Size keep, Size fromReserve) {
  const auto surplus = [&] {
    return excess(store_.reserved(),
                  std::max(keep, excess(locked_->bounds.reserve(), fromReserve)));
  };
  if (locked_->device->faulted()) return 0;
  Size released = store_.freeBytes();
  auto operation = store_.releaseFreePages(surplus());
  released -= store_.freeBytes();
  locked_.execute(std::move(operation));

  bool fences = locked_->device->fencesAreHarmless();
  const auto releaseFrom = [&](Arena& arena) {
    if (fences && surplus() > 0) fenceForeignStreams(arena);
    // Steps double, so there are few, and other threads can grow into the room that the earlier
    // ones made while a later one is under way.
    for (Size step = driverStep(store_); surplus() > 0; step *= 2) {
      locked_.await([&] { return !arena.backing->remapping(); });
      const Size most = std::min(surplus(), step);
      const Size bytes = releaseUnlessDetached(arena, most, Destination::Device);
      released += bytes;
      if (bytes == 0 || most < step) return;
    }
  };
  locked_->calls.settle();
  arenas_.forEachAttached(releaseFrom);
  // On a GPU, only a pool that is still above its limit has cause to fence.
  if (store_.reserved() > locked_->quota.limit() && !std::exchange(fences, true)) {
    arenas_.forEachAttached(releaseFrom);
  }
  return released;
}

bool Trimmer::trimTo(Size keep) {
  Size released = 0;
  const auto surplus = [&] { return excess(store_.committed(), keep); };
  const auto release = [&] {
    if (surplus() > 0) released += releaseDownTo(excess(store_.reserved(), surplus()));
    if (surplus() > 0)
      released += releaseDownTo(excess(store_.reserved(), surplus() + largestUnit()));
  };
  const auto hasIdle = [&] {
    return store_.freeBytes() + arenas_.wholeBytes() > 0 &&
           store_.reserved() > locked_->bounds.reserve();
  };
  if (surplus() > 0) arenas_.shared().slabs.shrink();
  release();
  if (surplus() > 0 && hasIdle()) {
    arenas_.forEachAttached([&](Arena& arena) { fenceForeignStreams(arena); });
    release();
  }
  return released > 0 || surplus() == 0;
}

bool Trimmer::makeRoomForExternal(Size bytes) {
  if (store_.costOfExternal(bytes) > 0) store_.lookAtGroup();
  const auto missing = [&] {
    const Size cost = store_.costOfExternal(bytes);
    return cost == 0 ? 0 : excess(store_.committed() + cost, locked_->bounds.ceiling());
  };
  for (int waits = 0; missing() > 0 || !store_.claim(store_.costOfExternal(bytes));) {
    if (missing() == 0) continue;  // Another member claimed at the same moment.
    arenas_.shared().slabs.shrink();
    const Size most = roundUp(missing(), largestUnit());
    const bool possible = missing() <= store_.freeBytes() + arenas_.wholeBytes();
    if (possible && releaseDownTo(excess(store_.reserved(), most), most) > 0) continue;
    if (locked_.awaitClaim()) continue;
    if (!possible || waits == 2) return false;
    locked_.awaitFrees(waits++ > 0);
  }
  return true;
}

void Trimmer::releasePinned() {
  if (!locked_->models.empty())
    locked_.unlocked([&swapStore = locked_->swapStore] { swapStore.trim(); });
}

}  // namespace vrampool
