// Scenarios that chance would seldom make.
#pragma once

#include "scheduler/scenario.h"

namespace vrampool::proof {

/// In each, one request needs the room that an unbroken run of others would keep for ever.
std::vector<Scenario> pressures();
/// All ask at once for budgets of which four fit, or if `nested` from within one lease.
Scenario crowdOfWaiters(int waiters, bool nested);
/// Each member has a model that it must load again for each lease, and three fit.
Scenario crowdOfMembers(int members, int leases);

}  // namespace vrampool::proof
