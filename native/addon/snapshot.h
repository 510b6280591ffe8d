// A pool's memory map on its way to lib/native/memory-map.ts.
#pragma once

#include "addon/values.h"
#include "pool/stats.h"

namespace vrampool::addon {

/// A `MemoryMap`, for `toSnapshot()`.
void describe(Fields& fields, const MemoryMap& map);

}  // namespace vrampool::addon
