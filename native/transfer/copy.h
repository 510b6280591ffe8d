// Moving data in and out of buffers. Each operation checks its bounds, runs after the work already
// queued on the buffer's stream, and does not hold the pool's lock.
#pragma once

#include <cstdint>

#include "pool/in_flight_use.h"

namespace vrampool {

/// These three return when the copy is complete.
void writeBuffer(const InFlightUse& to, Size offset, const void* from, Size bytes);
void readBuffer(const InFlightUse& from, Size offset, void* to, Size bytes);
/// The buffers belong to one pool, and the two ranges must not overlap.
void copyBuffer(const InFlightUse& to, Size toOffset, const InFlightUse& from, Size fromOffset,
                Size bytes);

/// Returns once the fill is queued.
void fillBuffer(const InFlightUse& to, Size offset, Size bytes, std::uint8_t value);
inline void fillBuffer(const InFlightUse& to, std::uint8_t value) {
  fillBuffer(to, 0, to.bytes(), value);
}

}  // namespace vrampool
