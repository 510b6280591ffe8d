// The memory that a pool keeps beyond its buffers: for the reserve, for another arena, or not at
// all. Each function may let go of the lock.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

/// Raises the reserve to `bytes`, a number of pages. All or nothing.
bool raiseReserve(LockedPool& locked, Size bytes);
/// Takes again what a trade of segments or spare pages gave up of the reserve, as far as the device
/// allows.
void restoreReserve(LockedPool& locked);

/// Takes up to `most` bytes of wholly free pages from an arena, and returns how many.
Size releaseFreePages(LockedPool& locked, Arena& arena, Size most, Destination to);
/// Moves wholly free pages from the arenas to the store, towards a request of `bytes`. One that can
/// use its own is left alone. False if that cannot help.
bool gatherFreePages(LockedPool& locked, Size bytes, Arena* except, bool lastResort);

/// Gives idle memory back down to `keep` or the reserve less `fromReserve`, and returns how much.
Size releaseDownTo(LockedPool& locked, Size keep, Size fromReserve = 0);
/// Gives back whatever is idle, until the pool holds at most `keep`. False if that was nothing.
bool trimDownTo(LockedPool& locked, Size keep);
/// Gives back as much as lets the store count that many external bytes within the limit.
bool makeRoomForExternal(LockedPool& locked, Size bytes);
/// Frees the pinned memory that no sleeping model uses.
void releasePinned(LockedPool& locked);

}  // namespace vrampool
