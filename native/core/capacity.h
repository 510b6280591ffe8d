// What the free memory could serve, whichever streams hold it now.
#pragma once

#include "core/allocator.h"

namespace vrampool {

struct Capacity {
  Size largestHole = 0;
  /// What new memory from the device would add to: the wholly free pages, the top, or the wholly
  /// free segments.
  Size joinable = 0;

  [[nodiscard]] Size largestRequest(Size growth) const {
    return std::max(largestHole, joinable + growth);
  }
};

/// Counts neighbours that would merge under pressure, and deferred buffers that wait only for
/// streams. With Reach::Largest it can miss runs of small blocks that different streams hold.
Capacity measureCapacity(const Allocator& allocator, Layout layout, Size pageSize, Reach reach);

}  // namespace vrampool
