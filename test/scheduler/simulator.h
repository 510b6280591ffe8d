// Runs a world in virtual time.
#pragma once

#include "scheduler/world.h"

namespace vrampool::proof {

/// Runs until nothing but waiting is left. Throws a Violation if a rule is broken, if a request
/// starves, or if one that could be served is left over.
void simulate(Setup& setup);

}  // namespace vrampool::proof
