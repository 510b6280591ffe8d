// Runs a small world through every order of its tasks.
#pragma once

#include "scheduler/world.h"

namespace vrampool::proof {

struct Search {
  std::size_t states = 0;
  bool complete = false;  ///< Otherwise there were more states than it was allowed.
};

/// Throws a Violation, with the shortest trace, if a state breaks a rule, or if a request that
/// could be served can wait for ever although every task that stays due is run in the end.
Search check(Setup& setup, std::size_t mostStates);

}  // namespace vrampool::proof
