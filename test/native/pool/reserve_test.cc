// The reserve, trimming, idle release, tag limits and budgets.
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

class Reserve : public StandinTestWithParam<Layout> {
 protected:
  Reserve() { standin::configure("capacity=1GiB"); }
  static PoolConfig config(Size limit) { return limitOf(limit, GetParam()); }
};

TEST_P(Reserve, IsTakenAtOnceAndKept) {
  Pool pool(openCudaDevice(0), config(1024));
  pool.reserve(600 * kMiB - 1);
  EXPECT_FALSE(standin::setNeighbourBytes(500 * kMiB));
  const std::uint64_t calls = standin::calls();
  for (const Size bytes : {Size{1}, 5 * kKiB, kMiB, 600 * kMiB})
    pool.free(pool.alloc({bytes}).handle);
  EXPECT_EQ(standin::calls(), calls);
  pool.reserve(kMiB);
  EXPECT_EQ(pool.trim(), 0);
  EXPECT_EQ(standin::counts().usedBytes, 600 * kMiB);
}

TEST_P(Reserve, IsAllOrNothing) {
  standin::configure("unobtainableBytes=512MiB");
  Pool pool(openCudaDevice(0), config(900));
  pool.reserve(100 * kMiB);
  EXPECT_EQ(refusalOf([&] { pool.reserve(800 * kMiB); }).shortage().reason, ShortageReason::Device);
  EXPECT_EQ(refusalOf([&] { pool.reserve(901 * kMiB); }).shortage().reason, ShortageReason::Limit);
  const Stats stats = pool.stats();
  EXPECT_EQ(stats.reserveBytes, 100 * kMiB);
  EXPECT_EQ(stats.peakReservedBytes, 100 * kMiB);
  EXPECT_EQ(standin::counts().usedBytes, 100 * kMiB);
}

TEST_P(Reserve, IdleReleaseFollowsRecentUse) {
  Pool pool(openCudaDevice(0), config(1024));
  pool.reserve(20 * kMiB);
  pool.free(take(pool, 800).handle);
  EXPECT_EQ(pool.releaseIdle(), 0);
  pool.free(take(pool, 800).handle);
  EXPECT_EQ(pool.releaseIdle(), 0);
  pool.releaseIdle();
  EXPECT_EQ(pool.stats().reservedBytes, 20 * kMiB);
}

TEST_P(Reserve, ANeighbourActsAsTheLimitUntilItLeaves) {
  Pool pool(openCudaDevice(0), config(1024));
  ASSERT_TRUE(standin::setNeighbourBytes(800 * kMiB));
  const OutOfMemory error = refusalOf([&] { take(pool, 400); });
  EXPECT_EQ(error.shortage().reason, ShortageReason::Device);
  EXPECT_TRUE(says(error, "Other processes and libraries hold 800 MiB"));
  EXPECT_EQ(pool.stats().reservedBytes, 0);
  standin::setNeighbourBytes(0);
  EXPECT_TRUE(pool.tryAlloc({400 * kMiB}));
}

TEST_P(Reserve, ABudgetIsKeptForTheWorkThatDrawsOnIt) {
  Pool pool(openCudaDevice(0), config(100));
  const BudgetId budget = pool.tryOpenBudget({60 * kMiB});
  EXPECT_EQ(standin::counts().usedBytes, 60 * kMiB);
  EXPECT_EQ(pool.trim(), 0);
  EXPECT_EQ(pool.tryOpenBudget({41 * kMiB}), kNoBudget);
  EXPECT_FALSE(pool.tryAlloc({41 * kMiB}));

  const Allocation drawn =
      pool.alloc({50 * kMiB, kDefaultStream, kNoTag, kNoOwner, kThreadsBudget});
  EXPECT_EQ(pool.stats().budgetBytes, 10 * kMiB);
  EXPECT_TRUE(pool.tryAlloc({40 * kMiB})) << "what was drawn is not counted twice";
  pool.releaseBudget(budget);
  pool.free(drawn.handle);
  EXPECT_EQ(pool.stats().budgetBytes, 0);
  EXPECT_TRUE(pool.tryAlloc({60 * kMiB}));
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, Reserve, testing::Values(Layout::Pages, Layout::Segments));

TEST_F(StandinTest, RepeatsAStitchWithoutAskingAFullDeviceAgain) {
  standin::configure("capacity=128MiB contextBytes=64MiB");
  Pool pool(openCudaDevice(0), {});
  checkerboard(pool, 4 * kMiB);
  pool.free(take(pool, 24).handle);
  const std::uint64_t calls = pool.stats().driverCalls;
  pool.free(take(pool, 24).handle);
  EXPECT_EQ(pool.stats().driverCalls, calls);
}

TEST(Trim, KeepsOnlyThePagesOfSurvivors) {
  Pool pool(openSimulatedDevice(), limitOf(1000));
  pool.free(take(pool, 512).handle);
  const Allocation shift = take(pool, 3);
  const Allocation survivor = pool.alloc({8 * kKiB});
  pool.free(shift.handle);
  EXPECT_EQ(pool.trim(), 510 * kMiB);
  pool.free(survivor.handle);
  EXPECT_EQ(pool.trim(), 2 * kMiB);
}

TEST(IdleRelease, ShrinksAPoolWithOnlyATrickleOfUse) {
  Pool pool(openSimulatedDevice(), limitOf(1000));
  pool.free(take(pool, 900).handle);
  pool.releaseIdle();
  pool.free(take(pool, 10).handle);
  pool.releaseIdle();
  EXPECT_EQ(pool.stats().reservedBytes, 52 * kMiB);
}

TEST(Tags, CanHaveLimitsOfTheirOwn) {
  Pool pool(openSimulatedDevice(), limitOf(100));
  const TagId tag = pool.tag("a\n\"b\"");
  pool.setTagLimit(tag, 30 * kMiB);
  pool.alloc({20 * kMiB, kDefaultStream, tag});
  const OutOfMemory error = refusalOf([&] { pool.alloc({11 * kMiB, kDefaultStream, tag}); });
  EXPECT_TRUE(says(error, R"(the tag "a\n\"b\"" holds 20 MiB of its own limit of 30 MiB)"));
  EXPECT_EQ(pool.tryOpenBudget({11 * kMiB, tag}), kNoBudget);
  EXPECT_TRUE(pool.tryAlloc({80 * kMiB}));
}

TEST(Tags, PastTheirNumberAreCountedTogether) {
  std::vector<std::string> warnings;
  Pool pool(openSimulatedDevice(), {}, [&](const std::string& text) { warnings.push_back(text); });
  for (std::size_t i = 0; i < kMaxTags; i++) pool.tag(std::to_string(i));
  EXPECT_EQ(pool.tagName(pool.tag("4095")), "4095");
  EXPECT_EQ(pool.tagName(pool.tag("one more")), "(other)");
  EXPECT_EQ(pool.tagName(pool.tag("and another")), "(other)");
  EXPECT_EQ(warnings.size(), 1);
}

TEST(Meters, OverlapAndIgnoreResets) {
  Pool pool(openSimulatedDevice(), {});
  take(pool, 5);
  const std::uint32_t outer = pool.startMeter();
  pool.free(take(pool, 30).handle);
  const std::uint32_t inner = pool.startMeter();
  pool.free(take(pool, 10).handle);
  pool.resetPeaks();
  EXPECT_EQ(pool.stopMeter(inner), 10 * kMiB);
  EXPECT_EQ(pool.stopMeter(outer), 30 * kMiB);
  EXPECT_EQ(pool.stats().peakAllocatedBytes, 5 * kMiB);
}

TEST_F(StandinTest, SegmentsKeepTheReserveWhenOneAllocationFails) {
  Pool pool(openCudaDevice(0), limitOf(128, Layout::Segments));
  pool.reserve(64 * kMiB);
  pool.reserve(128 * kMiB);
  standin::fail("cuMemAlloc", 1, 2);
  pool.tryAlloc({100 * kMiB});
  EXPECT_EQ(pool.stats().reservedBytes, 128 * kMiB);
}

}  // namespace
}  // namespace vrampool::test
