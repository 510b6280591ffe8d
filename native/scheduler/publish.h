// What a member tells the others after a decision, and whom it wakes.
#pragma once

#include "scheduler/supply.h"

namespace vrampool::scheduler {

/// The one request in the group that gathers room.
struct Gathering {
  Head head;
  Plan plan;
  Ticket waiter;      ///< 0 if it is another member's.
  EvictableId model;  ///< That waiter's.
};

/// Completes the row, and makes it State::row. It wakes only members that have something to do,
/// so that a request costs the same in a large group. Every waiter also polls, so no wait depends
/// on being woken.
void publish(State& state, const Supply& supply, Row row, const Gathering* gathering,
             Actions& actions);

}  // namespace vrampool::scheduler
