// A pool's memory map on its way to lib/memory-map.ts.
#pragma once

#include <napi.h>

#include "core/stats.h"

namespace vrampool::addon {

/// A `MemoryMap`, for `toSnapshot()`.
Napi::Object memoryMapValue(Napi::Env env, const MemoryMap& map);

}  // namespace vrampool::addon
