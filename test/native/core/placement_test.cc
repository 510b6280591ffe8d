// Best fit, chunks, slabs and maxSplitSize.
#include "native/core/pool_support.h"

namespace vrampool::test {
namespace {

class Placement : public testing::TestWithParam<Layout> {
 protected:
  static PoolConfig config(Size limit, Size maxSplit = 0) {
    return limitOf(limit, GetParam(), maxSplit);
  }
};

TEST_P(Placement, TakesTheSmallestHoleAndMergesNeighbours) {
  Pool pool(openSimulatedDevice(), config(256));
  pool.reserve(256 * kMiB);
  std::vector<Allocation> row;
  for (const Size size : {30, 2, 10, 2, 20, 2}) row.push_back(take(pool, size));
  for (const int i : {0, 2, 4}) pool.free(row[i].handle);
  const Allocation fit = take(pool, 15);
  EXPECT_EQ(fit.address, row[4].address);
  pool.free(row[1].handle);
  EXPECT_EQ(take(pool, 42).address, row[0].address);
}

TEST_P(Placement, KeepsSmallRequestsTogether) {
  Pool pool(openSimulatedDevice(), config(256));
  pool.reserve(256 * kMiB);
  const Allocation first = pool.alloc({8 * kKiB});
  take(pool, 100);
  EXPECT_EQ(pool.alloc({8 * kKiB}).address, first.address + 8 * kKiB);
}

TEST_P(Placement, UsesTheWholeLimitWhateverTheSize) {
  for (const Size size : {Size{256}, 3 * kKiB, 768 * kKiB, 8 * kMiB}) {
    Pool pool(openSimulatedDevice(), config(24));
    Size total = 0;
    while (pool.tryAlloc({size})) total += size;
    const bool chunksStandApart = GetParam() == Layout::Segments && size < kMiB;
    EXPECT_GE(total, chunksStandApart ? 18 * kMiB : 24 * kMiB) << size;
  }
}

TEST_P(Placement, MakesSlabsOfExactlyBucketsPerAlloc) {
  for (const auto& [buckets, slabs] : {std::pair{512, 196}, {64, 1563}, {1, 0}}) {
    PoolConfig settings = config(1024);
    settings.bucketsPerAlloc = buckets;
    Pool pool(openSimulatedDevice(), settings);
    std::vector<Handle> handles(100'000);
    for (Handle& handle : handles) handle = pool.alloc({2176}).handle;
    EXPECT_EQ(pool.stats().slabs, slabs);
    for (const Handle handle : handles) pool.free(handle);
    EXPECT_EQ(pool.stats().slabs, 0);
    pool.trim();
    EXPECT_EQ(pool.stats().reservedBytes, 0);
  }
}

TEST_P(Placement, GivesUpUnusedBucketsUnderPressure) {
  Pool pool(openSimulatedDevice(), config(2));
  pool.alloc({4 * kKiB});
  EXPECT_TRUE(pool.tryAlloc({2 * kMiB - 4 * kKiB}));
  pool.validate();
}

TEST_P(Placement, KeepsALargeBlockWholeForItsOwnSize) {
  Pool pool(openSimulatedDevice(), config(1024, 128));
  const Allocation large = take(pool, 700);
  pool.free(large.handle);
  const Allocation small = take(pool, 16);
  EXPECT_TRUE(small.address >= large.address + 700 * kMiB || small.address < large.address);
  const std::uint64_t calls = pool.stats().driverCalls;
  for (const Size size : {690, 700}) {
    const Allocation again = take(pool, size);
    EXPECT_EQ(again.address, large.address);
    pool.free(again.handle);
  }
  EXPECT_EQ(pool.stats().driverCalls, calls);
}

TEST_P(Placement, MaxSplitSizeDoesNotChurn) {
  for (const Size limit : {2048, 600}) {
    Pool pool(openSimulatedDevice(), config(limit, 256));
    std::uint64_t warm = 0;
    for (int round = 0; round < 200; round++) {
      if (round == 2) warm = pool.stats().driverCalls;
      for (const Size size : {300, 400, 500}) pool.free(take(pool, size).handle);
    }
    EXPECT_EQ(pool.stats().driverCalls, warm) << limit;
  }
}

TEST_P(Placement, MaxSplitSizeGivesWayNearTheLimit) {
  Pool pool(openSimulatedDevice(), config(2048, 500));
  pool.free(take(pool, 550).handle);
  int count = 0;
  while (pool.tryAlloc({110 * kMiB})) count++;
  EXPECT_EQ(count, 18);
}

TEST_P(Placement, GivesTheCacheBackBeforeItRefuses) {
  Pool pool(openSimulatedDevice(), config(1024));
  pool.free(take(pool, 512).handle);
  take(pool, 768);
  take(pool, 256);
  EXPECT_EQ(pool.stats().peakReservedBytes, kGiB);
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, Placement, testing::Values(Layout::Pages, Layout::Segments));

TEST(PageSize, FollowsTheLimit) {
  for (const auto& [limit, page] :
       {std::pair{64, 2}, {8191, 2}, {8192, 4}, {24576, 8}, {81920, 16}}) {
    EXPECT_EQ(Pool(openSimulatedDevice(), limitOf(limit)).config().pageSize, page * kMiB) << limit;
  }
  EXPECT_EQ(Pool(openSimulatedDevice(), limitOf(65)).config().limit, 64 * kMiB);
  EXPECT_TRUE(throwsError([] { return Pool(openSimulatedDevice(), limitOf(1)).closed(); },
                          ErrorCode::Config, "1 MiB (the limit option) is less than one page"));
}

}  // namespace
}  // namespace vrampool::test
