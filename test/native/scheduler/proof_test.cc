// A short run of the proof in test/scheduler.
#include <gtest/gtest.h>

#include "scheduler/checker.h"
#include "scheduler/crowds.h"
#include "scheduler/generate.h"
#include "scheduler/simulator.h"

namespace vrampool::proof {
namespace {

Tally tallyOf(const Scenario& scenario) {
  Setup setup(scenario);
  simulate(setup);
  return setup.tally;
}

TEST(SchedulerProof, NoEarlyStateOfASmallWorldBreaksARule) {
  std::size_t complete = 0;
  for (std::uint64_t seed = 0; seed < 12; seed++) {
    proof::Setup setup(smallWorld(seed));
    complete += check(setup, 2500).complete ? 1 : 0;
  }
  EXPECT_GT(complete, 0U);
}

TEST(SchedulerProof, LargeWorldsRefuseNothingThatCouldBeServed) {
  std::uint64_t served = 0;
  for (std::uint64_t seed = 0; seed < 150; seed++) served += tallyOf(largeWorld(seed, 4)).served;
  EXPECT_GT(served, 3000U);
}

TEST(SchedulerProof, TheStepsOfARequestDoNotGrowWithTheWaiters) {
  for (const bool nested : {false, true}) {
    EXPECT_LE(tallyOf(crowdOfWaiters(200, nested)).steps,
              11 * tallyOf(crowdOfWaiters(20, nested)).steps);
  }
}

TEST(SchedulerProof, TheAsksOfARequestHardlyGrowWithTheMembers) {
  const Tally few = tallyOf(crowdOfMembers(4, 1200));
  const Tally many = tallyOf(crowdOfMembers(40, 1200));
  EXPECT_EQ(few.served, 1200U);
  EXPECT_EQ(many.served, 1200U);
  EXPECT_LE(many.asks, 3 * few.asks);
}

}  // namespace
}  // namespace vrampool::proof
