// What a member tells the others after a decision, and whom it wakes.
#pragma once

#include "scheduler/plan.h"

namespace vrampool::scheduler {

/// Completes the row, and makes it State::row. It wakes only members that have something to do,
/// so that a request costs the same in a large group. Every waiter also polls, so no wait depends
/// on being woken.
void publish(State& state, const Supply& supply, Row row, const Gathering* gathering,
             Actions& actions);

}  // namespace vrampool::scheduler
