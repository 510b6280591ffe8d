// What an arena's free memory could serve, whichever streams have it now.
#pragma once

#include "alloc/backing/backing.h"
#include "alloc/heap/deferrals.h"
#include "alloc/heap/slabs.h"

namespace vrampool {

struct Capacity {
  /// The largest request that the steps after a miss would serve.
  Size largestRequest;
  /// The bytes in pages or segments that are wholly free, or would be under pressure.
  Size wholeBytes;
};

/// `growth` is what the store could add, and `owed` the whole bytes that must go back before any
/// can be traded. The heap's counters answer for free blocks that stand alone, so the time goes by
/// the seams and the waiting buffers, and not by the free blocks.
Capacity capacityOf(Heap& heap, const Slabs& slabs, const Deferrals& deferrals,
                    const Backing& backing, Size growth, Size owed = 0);

/// What the free blocks would have in whole pages, if all pages were of this size.
Size wholeBytesWith(const Heap& heap, Size pageSize);

}  // namespace vrampool
