// Moving a model's pages off the device and back, at the same addresses. Each function lets go of
// the lock. If one throws, every byte is still on the device or in a copy.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

/// Until the model has given up `bytes`, or all that it has.
void evictPages(LockedPool& locked, ModelId id, Size bytes, Destination to);
/// False if the pool ran out of pages.
bool restorePages(LockedPool& locked, ModelId id);
/// For a sleeping model whose bytes nobody will need again.
void discardPages(LockedPool& locked, Model& model);

}  // namespace vrampool
