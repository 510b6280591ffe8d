#include "scheduler/crowds.h"

namespace vrampool::proof {
namespace {

using scheduler::Request;

Scenario emptyWorld(const std::string& name, int members, int pages) {
  return {name, pages * kPage, 0, std::vector<Bytes>(members)};
}

int addJob(Scenario& world, int member, const Request& request, int after = kNone,
           int within = kNone) {
  world.jobs.push_back({member, request, 0, within, false, after});
  return static_cast<int>(world.jobs.size()) - 1;
}

/// Three callers overlap, so that one of them always holds its memory. The last member has them.
/// The first member's request for five of the six pages comes once they run.
Scenario pressure(const std::string& name, int members, const Request& outer, Time runs,
                  const Request* inner = nullptr) {
  Scenario world = emptyWorld(name + " with " + std::to_string(members) + " member(s)", members, 6);
  world.models = {{members - 1, 2 * kPage, true, 2 * kPage}, {0, 4 * kPage, true}};
  for (int caller = 0; caller < 3; caller++) {
    for (int round = 0, last = kNone; round < 500; round++) {
      last = addJob(world, members - 1, outer, last);
      world.jobs[last].runs = runs;
      world.jobs[last].delay = round == 0 ? caller * runs / 3 : 0;
      if (inner != nullptr) world.jobs[addJob(world, members - 1, *inner, kNone, last)].runs = runs;
    }
  }
  world.jobs[addJob(world, 0, {Kind::Lease, kPage, 2})].delay = 3 * runs;
  return world;
}

}  // namespace

std::vector<Scenario> pressures() {
  const Request lease{Kind::Lease, kPage, 1};
  Request stream = lease;
  stream.streaming = true;
  Request urgent = lease;
  urgent.priority = 2;
  Request decode{Kind::Lease, 0, 1};
  decode.hidden = true;
  const Request small{Kind::Lease, 0, 1};
  std::vector<Scenario> worlds;
  for (const int members : {1, 2}) {
    worlds.push_back(pressure("leases", members, lease, 20 * kMs));
    worlds.push_back(pressure("streams", members, stream, 20 * kMs));
    worlds.push_back(pressure("a higher priority", members, urgent, 20 * kMs));
    worlds.push_back(pressure("nested leases", members, {Kind::Budget, kPage}, 20 * kMs, &small));
    worlds.push_back(pressure("hidden leases", members, lease, 20 * kMs, &decode));
    worlds.push_back(pressure("brief buffers", members, {Kind::Buffers, kPage}, 20 * kMs));
    worlds.push_back(pressure("lasting buffers", members, {Kind::Buffers, kPage}, 2400 * kMs));
  }
  return worlds;
}

Scenario crowdOfWaiters(int waiters, bool nested) {
  Scenario world =
      emptyWorld(std::to_string(waiters) + (nested ? " nested waiters" : " waiters"), 1, 6);
  world.models = {{0, 2 * kPage, true, 2 * kPage, true}};
  const int outer = nested ? addJob(world, 0, {Kind::Lease, 0, 1}) : kNone;
  for (int index = 0; index < waiters; index++)
    addJob(world, 0, {Kind::Budget, kPage}, kNone, outer);
  return world;
}

Scenario crowdOfMembers(int members, int leases) {
  Scenario world = emptyWorld(std::to_string(members) + " members", members, 15);
  for (int member = 0; member < members; member++) {
    world.models.push_back({member, 4 * kPage, false, 0, false, false, true});
    for (int round = 0, last = kNone; round < leases / members; round++) {
      last =
          addJob(world, member, {Kind::Lease, kPage, static_cast<EvictableId>(member + 1)}, last);
    }
  }
  return world;
}

}  // namespace vrampool::proof
