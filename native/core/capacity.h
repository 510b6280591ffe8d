// What the free memory could serve, whichever streams hold it now.
#pragma once

#include "core/backing.h"

namespace vrampool {

struct Capacity {
  Size largestHole = 0;  ///< Counting neighbours that would merge under pressure.
  Size wholePageBytes = 0;
  Size topBytes = 0;
  Size idleSegmentBytes = 0;  ///< In segments that are wholly free.
};

/// Looks only at each bin's largest block and at blocks of half a page or more. Pages are counted
/// from `origin`.
Capacity measureCapacity(const Foundation& base, Size pageSize, Address origin);

}  // namespace vrampool
