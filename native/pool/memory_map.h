// The map of a pool's memory.
#pragma once

#include "pool/core.h"
#include "pool/stats.h"

namespace vrampool {

MemoryMap mapMemory(const Parts& parts);

}  // namespace vrampool
