#include "pool/trimmer.h"

#include <algorithm>
#include <utility>

namespace vrampool {
namespace {

/// A reserve comes in steps of this size, and a release begins with one, so that other threads
/// need not wait for all of it.
constexpr Size kStep = 128 * kMiB;

Size stepOf(const PageStore& store) {
  return store.segments() ? kMaxLimit : std::max(kStep, store.largestPage());
}

bool extend(LockedPool& locked, Size bytes) {
  locked->store.forgetRefusal();
  const Size pages = roundUp(bytes, locked->store.smallestPage());
  return locked.execute(locked->arena.backing->extend(locked.allowance(), pages, Purpose::Stock));
}

bool stockUp(LockedPool& locked, Size target) {
  const PageStore& store = locked->store;
  while (const Size bytes = std::min(excess(target, store.reserved()), stepOf(store))) {
    if (!extend(locked, bytes) && !locked.awaitClaim() &&
        !(store.group() != nullptr && locked.reclaim({Shortfall::For::Reserve, target})))
      return false;
  }
  return true;
}

// A deferred buffer goes back to its own stream, which may then need the second fence.
void fenceForeignStreams(LockedPool& locked, Arena& arena) {
  for (int fences = 0; fences < 2; fences++) {
    arena.collectDeferred();
    if (!arena.foreignHasMemory() || !locked.fence()) return;
  }
}

bool isAway(const LockedPool& locked, const Arena& arena) {
  return std::any_of(locked->models.begin(), locked->models.end(), [&](const Model& model) {
    return model.residency.detached() && model.arena.get() == &arena;
  });
}

// In one step. It leaves alone an arena that has gone away while the lock was let go.
Size releaseUnlessAway(LockedPool& locked, Arena& arena, Size most, Destination to) {
  locked.await([&] { return !arena.backing->remapping(); });
  return isAway(locked, arena) ? 0 : releaseFreePages(locked, arena, most, to);
}

}  // namespace

Size releaseFreePages(LockedPool& locked, Arena& arena, Size most, Destination to) {
  locked.await([&] { return !arena.backing->remapping(); });
  arena.gatherIdle();
  const Size before = arena.heap.wholeBytes();
  auto operation = arena.release(most, to);
  const Size bytes = before - arena.heap.wholeBytes();
  locked.execute(std::move(operation));
  return bytes;
}

bool gatherFreePages(LockedPool& locked, Size bytes, Arena* except, bool lastResort) {
  if (locked->models.size() == 1 || locked->store.segments()) return false;
  const PageStore& store = locked->store;
  const Size limit = locked->ceiling();
  const Size others = excess(locked->wholeBytes(except), store.owed(limit));
  const Size room = store.room(limit);
  const Size most =
      except != nullptr ? locked->largestFit(room) : room + others + store.largestPage();
  if (others == 0 || most < bytes) return false;

  const Size own = except != nullptr ? except->heap.wholeBytes() : 0;
  const Size wanted = roundUp(std::max(excess(bytes, room + own), Size{1}), store.largestPage());
  locked.allowance().beforeMapping(wanted);
  Size gathered = 0;
  // What is still in use on a stream is free after a wait, or a few.
  locked.pool().settleCalls();
  for (int waits = 0; gathered == 0 && waits <= 3; waits++) {
    // Work may have ended since the last look, and left nothing to wait for.
    if (waits > 0) locked.awaitFrees(lastResort && waits > 1);
    locked->forEachArena([&](Arena& arena) {
      if (&arena == except || gathered >= wanted) return;
      if (&arena == &locked->arena) arena.slabs.shrink();
      if (arena.backing->remapping()) locked.allowance().beforeWaiting();
      const Size most = roundUp(wanted - gathered, store.largestPage());
      gathered += releaseUnlessAway(locked, arena, most, Destination::Store);
    });
  }
  return gathered > 0;
}

bool raiseReserve(LockedPool& locked, Size bytes) {
  const PageStore& store = locked->store;
  const auto missing = [&] { return excess(bytes, store.reserved()); };
  // In a group, others may have some of the device to give.
  if (missing() > kStep && missing() > locked.deviceFreeBytes() && store.group() == nullptr) {
    return false;
  }

  const Size reservedBefore = store.reserved();
  const Size peakBefore = store.peak();
  const Size reserveBefore = locked->quota.reserve;
  const auto undo = [&] {
    if (locked.pool().closed) return;
    locked->quota.reserve = reserveBefore;
    releaseDownTo(locked, reservedBefore);
    locked->store.setPeak(peakBefore);
  };
  locked->quota.reserve = std::max(reserveBefore, bytes);
  try {
    if (stockUp(locked, bytes)) return locked->store.setFloor(locked->quota.reserve), true;
  } catch (...) {
    undo();
    throw;
  }
  undo();
  return false;
}

// In smaller and smaller pieces, if the device refuses.
void restoreReserve(LockedPool& locked) {
  const auto missing = [&] { return excess(locked->quota.reserve, locked->store.committed()); };
  for (Size piece = missing(); (piece = std::min(piece, missing())) > 0;) {
    if (!extend(locked, piece)) piece = roundDown(piece / 2, locked->store.smallestPage());
  }
}

Size releaseDownTo(LockedPool& locked, Size keep, Size fromReserve) {
  PageStore& store = locked->store;
  const auto surplus = [&] {
    return excess(store.reserved(), std::max(keep, excess(locked->quota.reserve, fromReserve)));
  };
  if (locked->device->faulted()) return 0;
  Size released = store.spare();
  auto spare = store.releaseSpare(surplus());
  released -= store.spare();
  locked.execute(std::move(spare));

  bool fences = locked->device->fencesAreHarmless();
  const auto releaseFrom = [&](Arena& arena) {
    if (fences && surplus() > 0) fenceForeignStreams(locked, arena);
    // Steps double, so there are few, and those before leave room to grow in while one is under
    // way.
    for (Size step = stepOf(store); surplus() > 0; step *= 2) {
      locked.await([&] { return !arena.backing->remapping(); });
      const Size most = std::min(surplus(), step);
      const Size bytes = releaseUnlessAway(locked, arena, most, Destination::Device);
      released += bytes;
      if (bytes == 0 || most < step) return;
    }
  };
  locked.pool().settleCalls();
  locked->forEachArena(releaseFrom);
  // On a GPU, only a pool that is still above its limit has cause to fence.
  if (store.reserved() > locked->quota.limit() && !std::exchange(fences, true)) {
    locked->forEachArena(releaseFrom);
  }
  return released;
}

bool trimDownTo(LockedPool& locked, Size keep) {
  const PageStore& store = locked->store;
  Size released = 0;
  const auto missing = [&] { return excess(store.committed(), keep); };
  const auto release = [&] {
    if (missing() > 0) released += releaseDownTo(locked, excess(store.reserved(), missing()));
    // A page or a segment goes only as a whole.
    const Size slack = store.segments() ? kMaxLimit : store.largestPage();
    if (missing() > 0)
      released += releaseDownTo(locked, excess(store.reserved(), missing() + slack));
  };
  const auto idle = [&] {
    return std::min(excess(store.committed(), locked->usedBytes()),
                    excess(store.reserved(), locked->quota.reserve));
  };
  if (missing() > 0) locked->arena.slabs.shrink();
  release();
  if (missing() > 0 && idle() > 0) {
    locked->forEachArena([&](Arena& arena) { fenceForeignStreams(locked, arena); });
    release();
  }
  return released > 0 || missing() == 0;
}

bool makeRoomForExternal(LockedPool& locked, Size bytes) {
  PageStore& store = locked->store;
  if (store.costOfExternal(bytes) > 0) store.lookAtGroup();
  const auto missing = [&] {
    const Size cost = store.costOfExternal(bytes);
    return cost == 0 ? 0 : excess(store.committed() + cost, locked->ceiling());
  };
  for (int waits = 0; missing() > 0 || !store.claim(store.costOfExternal(bytes));) {
    if (missing() == 0) continue;  // Another member claimed at the same moment.
    locked->arena.slabs.shrink();
    const Size most = roundUp(missing(), store.segments() ? kMaxLimit : store.largestPage());
    const bool possible = missing() <= store.spare() + locked->wholeBytes(nullptr);
    if (possible && releaseDownTo(locked, excess(store.reserved(), most), most) > 0) continue;
    if (locked.awaitClaim()) continue;
    if (!possible || waits == 2) return restoreReserve(locked), false;
    locked.awaitFrees(waits++ > 0);
  }
  return true;
}

void releasePinned(LockedPool& locked) {
  if (locked->models.size() == 1) return;
  locked.goOutside([&store = locked->swapStore](Device& /*device*/) { store.trim(); });
}

}  // namespace vrampool
