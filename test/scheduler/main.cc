// Usage: scheduler_proof check FIRST_SEED COUNT MOST_STATES   Every state of small worlds.
//        scheduler_proof simulate FIRST_SEED COUNT ROUNDS     Large worlds.
//        scheduler_proof crowds                               Starvation, and loads in a group.
//        scheduler_proof measure                              The cost of a request in a crowd.
//        scheduler_proof all                                  The long run.
// It stops at the first broken rule. A simulation of one world prints its trace.
#include <iostream>

#include "scheduler/checker.h"
#include "scheduler/crowds.h"
#include "scheduler/describe.h"
#include "scheduler/generate.h"
#include "scheduler/simulator.h"

namespace vrampool::proof {
namespace {

void checkWorlds(std::uint64_t first, std::uint64_t count, std::size_t mostStates) {
  std::uint64_t complete = 0;
  std::uint64_t states = 0;
  for (std::uint64_t seed = first; seed < first + count; seed++) {
    Setup setup(smallWorld(seed));
    const Search search = check(setup, mostStates);
    states += search.states;
    complete += search.complete ? 1 : 0;
  }
  std::cout << states << " states of " << count << " worlds, of which " << complete
            << " were searched to the end" << std::endl;
}

void simulateWorlds(std::uint64_t first, std::uint64_t count, int rounds) {
  std::uint64_t served = 0;
  std::uint64_t refused = 0;
  for (std::uint64_t seed = first; seed < first + count; seed++) {
    Setup setup(largeWorld(seed, rounds));
    if (count == 1) *(setup.log = &std::cout) << describe(setup.scenario) << "\n";
    simulate(setup);
    served += setup.tally.served;
    refused += setup.tally.refused;
  }
  std::cout << served << " requests served and " << refused << " rightly refused in " << count
            << " worlds" << std::endl;
}

void simulateCrowds() {
  std::vector<Scenario> worlds = pressures();
  worlds.push_back(crowdOfMembers(12, 10008));
  for (const Scenario& world : worlds) {
    Setup setup(world);
    simulate(setup);
    std::cout << world.name << ": " << setup.tally.served << " of " << world.jobs.size()
              << " served\n";
    if (setup.tally.served != world.jobs.size()) throw Violation("each of them fits alone");
  }
}

void measure() {
  for (const Scenario& world :
       {crowdOfWaiters(300, false), crowdOfWaiters(3000, false), crowdOfWaiters(300, true),
        crowdOfWaiters(3000, true), crowdOfMembers(4, 1200), crowdOfMembers(12, 1200),
        crowdOfMembers(40, 1200)}) {
    Setup setup(world);
    setup.judges = false;
    simulate(setup);
    const Tally& tally = setup.tally;
    const auto served = static_cast<double>(tally.served);
    std::cout << world.name << ", for each request: " << tally.stepSeconds * 1e6 / served
              << " us of CPU in " << tally.steps / served << " steps, and " << tally.asks / served
              << " asks\n";
  }
}

bool run(const std::vector<std::string>& words) {
  const auto is = [&](const char* command, std::size_t size) {
    return words.size() == size && words[0] == command;
  };
  if (is("check", 4)) {
    checkWorlds(std::stoull(words[1]), std::stoull(words[2]), std::stoull(words[3]));
  } else if (is("simulate", 4)) {
    simulateWorlds(std::stoull(words[1]), std::stoull(words[2]), std::stoi(words[3]));
  } else if (is("crowds", 1)) {
    simulateCrowds();
  } else if (is("all", 1)) {
    simulateCrowds();
    simulateWorlds(0, 10000, 4);
    simulateWorlds(0, 200, 150);
    checkWorlds(0, 600, 2000);
    checkWorlds(0, 30, 200000);
  } else if (is("measure", 1)) {
    measure();
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace vrampool::proof

int main(int count, char** values) {
  try {
    if (vrampool::proof::run({values + 1, values + count})) return 0;
    std::cerr << "The usage is at the top of test/scheduler/main.cc.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cout << error.what() << "\n";
    return 1;
  }
}
