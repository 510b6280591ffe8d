// Views of a whole pool, which change none of its memory.
#pragma once

#include "pool/locked_pool.h"
#include "scheduler/snapshot.h"

namespace vrampool {

/// The pool's memory in the scheduler's terms. It takes time in proportion to the models and the
/// limited tags, and not to buffers or budgets. It lets go of the lock only to ask a device that
/// has refused the pool.
void takeSnapshot(LockedPool& locked, scheduler::Snapshot& snapshot);
scheduler::Footprint footprintOf(const Parts& parts, ModelId id);

MemoryMap mapMemory(const Parts& parts);

/// Checks every invariant, and throws std::logic_error naming the first that is broken.
void validateParts(Parts& parts);

}  // namespace vrampool
