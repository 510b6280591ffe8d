// Scenarios from seeds.
#pragma once

#include "scheduler/scenario.h"

namespace vrampool::proof {

/// At most 2 members, 3 models, 4 requests, 6 pages and one fault.
Scenario smallWorld(std::uint64_t seed);
/// Callers that each ask for one thing after another, `rounds` times. Faults end early.
Scenario largeWorld(std::uint64_t seed, int rounds);

}  // namespace vrampool::proof
