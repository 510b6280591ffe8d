// What a pool says when it refuses a call.
#include "config/size.h"
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

TEST(Refusal, ByTheLimitNamesItsOriginAndTheOwners) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  pool.alloc({40 * kMiB, kDefaultStream, pool.tag("kv")});
  take(pool, 8);
  EXPECT_STREQ(
      refusalOf([&] { take(pool, 20); }).what(),
      "Out of memory: cannot allocate 20 MiB (20971520 bytes): that would exceed the limit "
      "of 64 MiB (the limit option).\n"
      "The pool holds 48 MiB, with 48 MiB in 2 live buffers: \"kv\" 40 MiB, untagged 8 MiB.\n"
      "Free buffers first, or raise the limit to at least 68 MiB.");
}

TEST(Refusal, SuggestsALimitThatIsEnough) {
  for (Size mebibytes = 40'001; mebibytes < 40'100; mebibytes += 7) {
    Pool pool(openSimulatedDevice(), limitOf(40'000));
    const std::string text = refusalOf([&] { take(pool, mebibytes); }).what();
    const std::size_t start = text.find("at least ") + std::string("at least ").size();
    PoolConfig raised;
    raised.limit = parseSize(text.substr(start, text.size() - start - 1));
    EXPECT_TRUE(Pool(openSimulatedDevice(), raised).tryAlloc({mebibytes * kMiB})) << text;
  }
}

TEST(Refusal, OfAHugeRequestQuotesItsTrueSize) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  for (const Size bytes : {Size{1} << 31U, (Size{1} << 32U) + 512, ~Size{0} - 100, ~Size{0}}) {
    EXPECT_TRUE(says(refusalOf([&] { pool.alloc({bytes}); }), std::to_string(bytes) + " bytes"));
  }
  EXPECT_EQ(pool.stats().reservedBytes, 0);
  EXPECT_EQ(pool.stats().outOfMemoryErrors, 4);
}

TEST(Refusal, ByFragmentationSuggestsAPageSizeThatWorks) {
  PoolConfig config = limitOf(64);
  config.pageSize = 16 * kMiB;
  Pool coarse(openSimulatedDevice(), config);
  checkerboard(coarse, 4 * kMiB);
  const OutOfMemory error = refusalOf([&] { take(coarse, 20); });
  EXPECT_EQ(error.shortage().reason, ShortageReason::Fragmentation);
  EXPECT_EQ(error.shortage().strandedBytes, 28 * kMiB);
  EXPECT_TRUE(says(error, "to 4MiB"));

  config.pageSize = error.shortage().suggestedPageSize;
  Pool fine(openSimulatedDevice(), config);
  checkerboard(fine, 4 * kMiB);
  EXPECT_TRUE(fine.tryAlloc({20 * kMiB}));
}

TEST(Refusal, ByFragmentedSegmentsSuggestsPages) {
  Pool pool(openSimulatedDevice(), limitOf(256, Layout::Segments));
  pool.reserve(256 * kMiB);
  checkerboard(pool, 32 * kMiB);
  EXPECT_TRUE(says(refusalOf([&] { take(pool, 96); }), "to pages"));
}

TEST(Refusal, BySlabsNamesBucketsPerAlloc) {
  Pool pool(openSimulatedDevice(), limitOf(512));
  std::vector<Handle> all;
  while (const Allocation buffer = pool.tryAlloc({4 * kKiB})) all.push_back(buffer.handle);
  for (std::size_t i = 0; i < all.size(); i++) {
    if (i % 512 != 0) pool.free(all[i]);
  }
  EXPECT_EQ(pool.stats().largestAllocatableBytes, 4 * kKiB);
  EXPECT_TRUE(says(refusalOf([&] { pool.alloc({8 * kKiB}); }), "bucketsPerAlloc"));
  pool.validate();
}

TEST(Refusal, OfAGroupThatDoesNotFitTheHolesLeavesNoPeak) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  checkerboard(pool, 3 * kMiB / 2);
  pool.resetPeaks();
  EXPECT_FALSE(pool.tryAllocAll({{kMiB}, {8 * kMiB}}));
  EXPECT_EQ(pool.stats().peakAllocatedBytes, pool.stats().allocatedBytes);
}

TEST(Refusal, OfAGroupTakesNothing) {
  Pool pool(openSimulatedDevice(), limitOf(100));
  EXPECT_FALSE(
      pool.tryAllocAll({{40 * kMiB}, {40 * kMiB, kDefaultStream, pool.tag("x")}, {40 * kMiB}}));
  EXPECT_EQ(pool.stats().liveBuffers, 0);
  EXPECT_EQ(pool.stats().peakAllocatedBytes, 0);
}

TEST(Handles, AreCheckedWhateverTheirValue) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  const Handle old = take(pool, 4).handle;
  pool.free(old);
  const Handle current = take(pool, 4).handle;
  for (const Handle bad : {old, Handle{}, Handle{~0U, 0}, Handle{current.index + 1, 0}}) {
    EXPECT_TRUE(throwsError([&] { pool.free(bad); }, ErrorCode::Freed));
  }
  EXPECT_EQ(pool.stats().liveBuffers, 1);
  const InFlightUse inFlight(pool, current);
  pool.close();
  EXPECT_TRUE(throwsError([&] { pool.free(current); }, ErrorCode::Closed));
  EXPECT_TRUE(throwsError([&] { fillBuffer(inFlight, 0); }, ErrorCode::Closed));
}

TEST_F(StandinTest, DebugFindsOverrunsAndPoisonsFreedMemory) {
  PoolConfig config = limitOf(8);
  config.debug = true;
  std::vector<std::string> warnings;
  Pool pool(openCudaDevice(0), config, [&](const std::string& text) { warnings.push_back(text); });
  for (const Size bytes : {Size{100}, Size{256}, 2 * kMiB}) {
    for (const Size overrun : {0, 1}) {
      const Allocation buffer = pool.alloc({bytes, kDefaultStream, pool.tag("kv")});
      standin::launchWrite(0, buffer.address, bytes + overrun, 1);
      EXPECT_EQ(pool.free(buffer.handle), overrun == 0);
      EXPECT_EQ(standin::peek(buffer.address, bytes), std::vector<std::uint8_t>(bytes, 0xff));
    }
  }
  ASSERT_EQ(warnings.size(), 3);
  EXPECT_NE(warnings[0].find("100 bytes tagged \"kv\""), std::string::npos);
  EXPECT_TRUE(pool.free(take(pool, 8).handle)) << "the guard gives way to the limit";
}

TEST_F(StandinTest, ARefusalNamesALargestRequestBelowTheRefusedOne) {
  standin::configure("capacity=256MiB unobtainableBytes=16MiB");
  Pool pool(openCudaDevice(0), limitOf(0));
  checkerboard(pool, kMiB);
  const OutOfMemory error = refusalOf([&] { take(pool, 8); });
  EXPECT_LT(error.shortage().largestAllocatableBytes, 8 * kMiB) << error.what();
}

}  // namespace
}  // namespace vrampool::test
