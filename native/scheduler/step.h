// The scheduler. It has no clock, lock, thread or pool: its driver tells it what has happened, and
// carries out its actions in order.
#pragma once

#include "scheduler/state.h"

namespace vrampool::scheduler {

/// Appends to `actions`. An event about a request or an evictable that has ended is ignored.
void step(State& state, Event event, Actions& actions);

}  // namespace vrampool::scheduler
