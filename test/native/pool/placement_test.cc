// Best fit, chunks, slabs and maxSplitSize.
#include "native/pool/pool_support.h"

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

TEST_P(Placement, GivesEveryFreeBucketToSmallerRequestsUnderPressure) {
  for (const std::size_t kept : {0, 200, 511}) {
    Pool pool(openSimulatedDevice(), config(8));
    std::vector<Handle> all;
    while (const Allocation buffer = pool.tryAlloc({4 * kKiB})) all.push_back(buffer.handle);
    for (std::size_t i = 0; i < all.size(); i++) {
      if (i % 512 != kept) pool.free(all[i]);
    }
    const StreamId stream = kept == 200 ? pool.createStream() : kDefaultStream;
    std::vector<Handle> small;
    while (const Allocation buffer = pool.tryAlloc({256, stream})) small.push_back(buffer.handle);
    EXPECT_EQ(small.size() * 256, 8 * kMiB - 4 * (4 * kKiB)) << kept;
    pool.validate();

    for (std::size_t i = kept; i < all.size(); i += 512) pool.free(all[i]);
    for (const Handle handle : small) pool.free(handle);
    pool.trim();
    EXPECT_EQ(pool.stats().reservedBytes, 0) << kept;
  }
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

TEST(Chunks, KeepRequestsFarBelowThePageSizeTogether) {
  for (const Size page : {0, 2, 16, 256}) {
    for (const Size between : {kMiB / 2, 9 * kMiB / 8, 2 * kMiB}) {
      PoolConfig config = limitOf(80 * kKiB);
      config.pageSize = page * kMiB;
      Pool pool(openSimulatedDevice(), config);
      std::vector<Allocation> large;
      while (const Allocation buffer = pool.tryAlloc({12 * kMiB})) {
        large.push_back(buffer);
        pool.tryAlloc({between});
      }
      for (const Allocation& buffer : large) pool.free(buffer.handle);
      std::size_t served = 0;
      while (pool.tryAlloc({32 * kMiB})) served++;
      EXPECT_GE(served * 32, large.size() * 12 * 9 / 10) << page << " MiB pages, " << between;
    }
  }
}

// Free blocks of `small`, `small` and 100 MiB, between buffers that stay.
std::vector<Address> leaveFreeBlocks(Pool& pool, Size small) {
  std::vector<Allocation> freed;
  for (const Size size : {small, small, Size{100}}) {
    freed.push_back(take(pool, size));
    take(pool, 20);
  }
  std::vector<Address> addresses;
  for (const Allocation& buffer : freed) {
    pool.free(buffer.handle);
    addresses.push_back(buffer.address);
  }
  return addresses;
}

TEST(Series, StaysTogetherAndPassesOverBlocksThatItWouldNotFill) {
  Pool pool(openSimulatedDevice(), limitOf(256));
  const std::vector<Address> blocks = leaveFreeBlocks(pool, 8);
  EXPECT_EQ(take(pool, 5).address, blocks[0]);
  for (Size i = 0; i < 20; i++) EXPECT_EQ(take(pool, 5).address, blocks[2] + i * 5 * kMiB);
  EXPECT_EQ(take(pool, 5).address, blocks[1]);
}

TEST(Series, TakesTheBestFitThatItFills) {
  Pool pool(openSimulatedDevice(), limitOf(256));
  const std::vector<Address> blocks = leaveFreeBlocks(pool, 10);
  for (Size i = 0; i < 4; i++) EXPECT_EQ(take(pool, 5).address, blocks[i / 2] + i % 2 * 5 * kMiB);
}

TEST(Series, LeavesLargePagesToBestFit) {
  Pool pool(openSimulatedDevice(), limitOf(8192));
  const std::vector<Address> blocks = leaveFreeBlocks(pool, 8);
  for (const Address block : blocks) EXPECT_EQ(take(pool, 5).address, block);
}

TEST(PageSize, GoesByTheLimitAndShrinksAsThatNears) {
  for (const auto& [limit, page] :
       {std::pair{64, 2}, {1022, 2}, {1024, 4}, {8192, 32}, {81920, 64}}) {
    Pool pool(openSimulatedDevice(), limitOf(limit));
    EXPECT_EQ(pool.config().pageSize, 2 * kMiB);
    pool.alloc({1});
    EXPECT_EQ(pool.stats().reservedBytes, page * kMiB) << limit;
    take(pool, limit - 9);
    EXPECT_EQ(pool.stats().reservedBytes, (limit - 6) * kMiB) << limit;
  }
}

TEST(PageSize, IsSmallWhileFreesOutrunGrowth) {
  for (const auto& [limit, small] : {std::pair{16384, 2}, {81920, 8}}) {
    Pool pool(openSimulatedDevice(), limitOf(limit));
    const auto growthFor = [&](Size size) {
      const Size before = pool.stats().reservedBytes;
      take(pool, size);
      return (pool.stats().reservedBytes - before) / kMiB;
    };
    for (int freed = 0; freed < limit / 8; freed += 64) pool.free(take(pool, 64).handle);
    EXPECT_EQ(growthFor(65), small);
    growthFor(limit / 8);
    EXPECT_GE(growthFor(65), 64);
    EXPECT_EQ(pool.stats().reservedBytes % (64 * kMiB), 0);
  }
}

TEST(PageSize, IsSmallForTheReserve) {
  Pool stocked(openSimulatedDevice(), limitOf(8192));
  std::size_t budgets = 0;
  while (stocked.tryOpenBudget({36 * kMiB}) != kNoBudget) budgets++;
  EXPECT_EQ(budgets, 8192 / 36);
}

TEST_F(StandinTest, PagesShrinkAsTheDeviceFillsUp) {
  standin::configure("capacity=32GiB");
  Pool pool(openCudaDevice(0), {});
  ASSERT_TRUE(standin::setNeighbourBytes(32 * kGiB - 150 * kMiB));
  std::size_t served = 0;
  while (pool.tryAlloc({10 * kMiB})) served++;
  EXPECT_EQ(served, 15);
}

TEST(PageSize, RoundsTheLimitDown) {
  EXPECT_EQ(Pool(openSimulatedDevice(), limitOf(65)).config().limit, 64 * kMiB);
  EXPECT_TRUE(throwsError([] { return Pool(openSimulatedDevice(), limitOf(1)).closed(); },
                          ErrorCode::Config, "1 MiB (the limit option) is less than one page"));
}

}  // namespace
}  // namespace vrampool::test
