// Takes idle memory out of a pool's arenas, for the device or for another arena.
#pragma once

#include <algorithm>

#include "pool/locked_pool.h"

namespace vrampool {

/// A reserve is taken in steps of this size, and a release begins with one, so that other threads
/// need not wait for all of it.
constexpr Size kDriverStep = 128 * kMiB;
inline Size driverStep(const PageStore& store) {
  return store.segments() ? kMaxLimit : std::max(kDriverStep, store.largestPage());
}

/// Every method may let go of the lock.
class Trimmer {
 public:
  explicit Trimmer(LockedPool& locked)
      : locked_(locked), store_(locked->store), arenas_(locked->arenas) {}

  /// Takes up to `most` bytes of wholly free pages from an arena, and returns how many.
  Size releaseFreePages(Arena& arena, Size most, Destination to);
  /// Moves wholly free pages from the arenas to the store, towards a request of `bytes`. `except`
  /// is an arena that can serve the request from its own. False if moving pages cannot help.
  bool gatherFreePages(Size bytes, Arena* except, bool lastResort);

  /// Gives idle memory back to the device, and returns how much. The pool keeps `keep`, and its
  /// reserve less `fromReserve`.
  Size releaseDownTo(Size keep, Size fromReserve = 0);
  /// Tries harder, by giving up unused buckets and by fencing, until the pool holds at most `keep`.
  /// False if it holds more and could release nothing.
  bool trimTo(Size keep);
  /// Gives back as much as lets the store count that many external bytes within the limit.
  bool makeRoomForExternal(Size bytes);
  /// Frees the pinned memory that no sleeping model uses.
  void releasePinned();

 private:
  Size releaseUnlessDetached(Arena& arena, Size most, Destination to);
  void fenceForeignStreams(Arena& arena);
  /// Memory goes back only in whole pages or segments, none of which is larger than this.
  [[nodiscard]] Size largestUnit() const {
    return store_.segments() ? kMaxLimit : store_.largestPage();
  }

  LockedPool& locked_;
  PageStore& store_;
  Arenas& arenas_;
};

}  // namespace vrampool
