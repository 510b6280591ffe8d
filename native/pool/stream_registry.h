// Opening, recognising and closing a pool's streams. A stream's handle may be in use without the
// lock while its `accesses` are above 0, so whatever would invalidate the handle waits for those.
#pragma once

#include <optional>

#include "pool/locked_pool.h"

namespace vrampool {

/// Another runtime's stream, or the unknown one if it cannot be told apart. It may let go of the
/// lock.
Stream& foreignStream(LockedPool& locked, std::optional<StreamHandle> handle, bool capturing);

}  // namespace vrampool
