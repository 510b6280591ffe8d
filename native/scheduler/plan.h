// How the first request in the group gets its room.
#pragma once

#include "scheduler/supply.h"

namespace vrampool::scheduler {

struct Plan {
  std::vector<Candidate> victims;      ///< This member's.
  std::vector<std::uint16_t> members;  ///< The others that have victims.
  bool enough = true;
  bool awaitsWork = false;  ///< Until that has ended nobody leaves, so that idle models can serve.
  Bytes surplus = 0;        ///< What others may take without making the head wait for more work.
};

/// The one request in the group that gathers room.
struct Gathering {
  Head head;
  Plan plan;
  Ticket waiter;      ///< 0 if it is another member's.
  EvictableId model;  ///< That waiter's.
};

/// Every member that has the same rows finds the same plan. `model` is an own head's.
Plan planFor(const Supply& supply, const Head& head, EvictableId model);
/// How far this member must trim, so that another member's head finds its room unclaimed.
Bytes keepFor(const Supply& supply, const Head& head);

}  // namespace vrampool::scheduler
