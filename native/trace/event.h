// What the allocator hands to the thread that writes the trace.
#pragma once

#include <cstdint>

#include "pool/observers.h"

namespace vrampool::trace {

/// Sixteen bytes, so that recording one takes two stores.
struct Event {
  TraceOp op : 4;
  std::uint16_t stream : 12;
  TagId tag;
  std::uint32_t index;  ///< Of the buffer, or the budget's id.
  Size bytes;
};

}  // namespace vrampool::trace
