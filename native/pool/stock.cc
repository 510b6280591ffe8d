#include "pool/stock.h"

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

bool extend(Visit& visit, Size bytes) {
  visit->store.forgetRefusal();
  const Size pages = roundUp(bytes, visit->store.smallestPage());
  return visit.meet(visit->arena.backing->extend(visit.allowance(), pages, Purpose::Stock));
}

bool stockUp(Visit& visit, Size target) {
  const PageStore& store = visit->store;
  while (const Size bytes = std::min(excess(target, store.reserved()), stepOf(store))) {
    if (!extend(visit, bytes) && !visit.awaitClaim() && !visit.askGroup(target, true)) return false;
  }
  return true;
}

// A deferred buffer goes back to its own stream, which may then need the second fence.
void fenceForeignStreams(Visit& visit, Arena& arena) {
  for (int fences = 0; fences < 2; fences++) {
    arena.collectDeferred();
    if (!arena.foreignHasMemory() || !visit.fence()) return;
  }
}

bool isAway(const Visit& visit, const Arena& arena) {
  return std::any_of(visit->models.begin(), visit->models.end(),
                     [&](const Model& model) { return model.away && model.arena.get() == &arena; });
}

// In one step. It leaves alone an arena that has gone away while the lock was let go.
Size releaseUnlessAway(Visit& visit, Arena& arena, Size most, Destination to) {
  visit.await([&] { return !arena.backing->remapping(); });
  return isAway(visit, arena) ? 0 : releaseFreePages(visit, arena, most, to);
}

}  // namespace

Size releaseFreePages(Visit& visit, Arena& arena, Size most, Destination to) {
  visit.await([&] { return !arena.backing->remapping(); });
  arena.gatherIdle();
  const Size before = arena.heap.wholeBytes();
  auto need = arena.release(most, to);
  const Size bytes = before - arena.heap.wholeBytes();
  visit.meet(std::move(need));
  return bytes;
}

bool gatherFreePages(Visit& visit, Size bytes, Arena* except, bool lastResort) {
  if (visit->models.size() == 1 || visit->store.segments()) return false;
  const PageStore& store = visit->store;
  const Size limit = visit->ceiling();
  const Size others = excess(visit->wholeBytes(except), store.owed(limit));
  const Size room = store.room(limit);
  const Size most =
      except != nullptr ? visit->largestFit(room) : room + others + store.largestPage();
  if (others == 0 || most < bytes) return false;

  const Size own = except != nullptr ? except->heap.wholeBytes() : 0;
  const Size wanted = roundUp(std::max(excess(bytes, room + own), Size{1}), store.largestPage());
  visit.allowance().beforeMapping(wanted);
  Size gathered = 0;
  // What is still in use on a stream is free after a wait, or a few.
  visit.pool().settleCalls();
  for (int waits = 0; gathered == 0 && waits <= 3; waits++) {
    if (waits > 0 && !visit.awaitFrees(lastResort && waits > 1)) continue;
    visit->forEachArena([&](Arena& arena) {
      if (&arena == except || gathered >= wanted) return;
      if (&arena == &visit->arena) arena.slabs.shrink();
      if (arena.backing->remapping()) visit.allowance().beforeWaiting();
      const Size most = roundUp(wanted - gathered, store.largestPage());
      gathered += releaseUnlessAway(visit, arena, most, Destination::Store);
    });
  }
  return gathered > 0;
}

bool raiseReserve(Visit& visit, Size bytes) {
  const PageStore& store = visit->store;
  const auto missing = [&] { return excess(bytes, store.reserved()); };
  // In a group, others may have some of the device to give.
  if (missing() > kStep && missing() > visit.deviceFreeBytes() && store.group() == nullptr) {
    return false;
  }

  const Size reservedBefore = store.reserved();
  const Size peakBefore = store.peak();
  const Size reserveBefore = visit->quota.reserve;
  const auto undo = [&] {
    if (visit.pool().closed) return;
    visit->quota.reserve = reserveBefore;
    releaseDownTo(visit, reservedBefore);
    visit->store.setPeak(peakBefore);
  };
  visit->quota.reserve = std::max(reserveBefore, bytes);
  try {
    if (stockUp(visit, bytes)) return visit->store.setFloor(visit->quota.reserve), true;
  } catch (...) {
    undo();
    throw;
  }
  undo();
  return false;
}

// In smaller and smaller pieces, if the device refuses.
void restoreReserve(Visit& visit) {
  const auto missing = [&] { return excess(visit->quota.reserve, visit->store.committed()); };
  for (Size piece = missing(); (piece = std::min(piece, missing())) > 0;) {
    if (!extend(visit, piece)) piece = roundDown(piece / 2, visit->store.smallestPage());
  }
}

Size releaseDownTo(Visit& visit, Size keep, Size fromReserve) {
  PageStore& store = visit->store;
  const auto surplus = [&] {
    return excess(store.reserved(), std::max(keep, excess(visit->quota.reserve, fromReserve)));
  };
  if (visit->device->faulted()) return 0;
  Size released = store.spare();
  auto spare = store.releaseSpare(surplus());
  released -= store.spare();
  visit.meet(std::move(spare));

  bool fences = visit->device->fencesAreHarmless();
  const auto releaseFrom = [&](Arena& arena) {
    if (fences && surplus() > 0) fenceForeignStreams(visit, arena);
    // Steps double, so there are few, and those before leave room to grow in while one is under
    // way.
    for (Size step = stepOf(store); surplus() > 0; step *= 2) {
      visit.await([&] { return !arena.backing->remapping(); });
      const Size most = std::min(surplus(), step);
      const Size bytes = releaseUnlessAway(visit, arena, most, Destination::Device);
      released += bytes;
      if (bytes == 0 || most < step) return;
    }
  };
  visit.pool().settleCalls();
  visit->forEachArena(releaseFrom);
  // On a GPU, only a pool that is still above its limit has cause to fence.
  if (store.reserved() > visit->quota.limit() && !std::exchange(fences, true)) {
    visit->forEachArena(releaseFrom);
  }
  return released;
}

Size yieldDownTo(Visit& visit, Size keep) {
  const PageStore& store = visit->store;
  const auto missing = [&] { return excess(store.committed(), keep); };
  const auto release = [&] {
    if (missing() > 0) releaseDownTo(visit, excess(store.reserved(), missing()));
    // A page or a segment goes only as a whole.
    const Size slack = store.segments() ? kMaxLimit : store.largestPage();
    if (missing() > 0) releaseDownTo(visit, excess(store.reserved(), missing() + slack));
  };
  const auto idle = [&] {
    return std::min(excess(store.committed(), visit->usedBytes()),
                    excess(store.reserved(), visit->quota.reserve));
  };
  if (missing() > 0) visit->arena.slabs.shrink();
  release();
  if (missing() > 0 && idle() > 0) {
    visit->forEachArena([&](Arena& arena) { fenceForeignStreams(visit, arena); });
    release();
  }
  return idle();
}

bool makeRoomForExternal(Visit& visit, Size bytes) {
  PageStore& store = visit->store;
  if (store.costOfExternal(bytes) > 0) store.lookAtGroup();
  const auto missing = [&] {
    const Size cost = store.costOfExternal(bytes);
    return cost == 0 ? 0 : excess(store.committed() + cost, visit->ceiling());
  };
  for (int waits = 0; missing() > 0 || !store.claim(store.costOfExternal(bytes));) {
    if (missing() == 0) continue;  // Another member claimed at the same moment.
    visit->arena.slabs.shrink();
    const Size most = roundUp(missing(), store.segments() ? kMaxLimit : store.largestPage());
    const bool possible = missing() <= store.spare() + visit->wholeBytes(nullptr);
    if (possible && releaseDownTo(visit, excess(store.reserved(), most), most) > 0) continue;
    if (visit.awaitClaim()) continue;
    const Size target = visit->usedBytes() + store.costOfExternal(bytes);
    if (!possible && visit.askGroup(target)) continue;
    if (!possible || waits == 2) return restoreReserve(visit), false;
    visit.awaitFrees(waits++ > 0);
  }
  return true;
}

void releasePinned(Visit& visit) {
  if (visit->models.size() == 1) return;
  visit.goOutside([&store = visit->sleepStore](Device& /*device*/) { store.trim(); });
}

}  // namespace vrampool
