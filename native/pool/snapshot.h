// The pool's memory in the scheduler's terms.
#pragma once

#include "pool/locked_pool.h"
#include "scheduler/snapshot.h"

namespace vrampool {

scheduler::Footprint footprintOf(const Parts& parts, ModelId id);
/// It takes time in proportion to the models and the limited tags, and not to buffers or budgets.
/// It lets go of the lock only to ask a device that has refused the pool.
void takeSnapshot(LockedPool& locked, scheduler::Snapshot& snapshot);

}  // namespace vrampool
