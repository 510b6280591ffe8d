#include <random>

#include "native/pool/pool_support.h"
#include "native/support/devices.h"
#include "native/support/forwarding_device.h"

namespace vrampool::test {
namespace {

class StitchedData : public StandinTestWithParam<std::string> {};

TEST_P(StitchedData, JoinsEveryOtherBufferOfAFullPool) {
  Pool pool(openDevice(GetParam()), limitOf(1024));
  const std::vector<Allocation> kept = checkerboard(pool, 4 * kMiB);
  ASSERT_EQ(kept.size(), 128);
  for (std::size_t i = 0; i < kept.size(); i++) fill(pool, kept[i], i);
  const Allocation joined = take(pool, 500);
  fill(pool, joined, 200);
  for (std::size_t i = 0; i < kept.size(); i++) EXPECT_TRUE(holds(pool, kept[i], i));
  EXPECT_TRUE(holds(pool, joined, 200));
  EXPECT_EQ(pool.stats().reservedBytes, kGiB);
}

INSTANTIATE_TEST_SUITE_P(RealMemory, StitchedData, testing::Values("cuda", "host"));

class Stitching : public StandinTest {};

TEST_F(Stitching, ServesTheMlcommonsCaseAndRepeatsWithoutDriverCalls) {
  const auto gibibytes = [](double value) { return static_cast<Size>(value * kGiB); };
  for (const Size maxSplit : {0, 256}) {
    PoolConfig config = limitOf(0, Layout::Pages, maxSplit);
    config.limit = gibibytes(15.78);
    Pool pool(openCudaDevice(0), config);
    std::uint64_t calls = 0;
    for (int pass = 0; pass < 3; pass++) {
      calls = pool.stats().driverCalls;
      std::vector<Allocation> live;
      std::vector<Allocation> holes;
      for (int i = 0; i < 10; i++) {
        holes.push_back(pool.alloc({gibibytes(0.766)}));
        live.push_back(pool.alloc({gibibytes(0.625)}));
      }
      for (const Allocation& hole : holes) pool.free(hole.handle);
      live.push_back(pool.alloc({gibibytes(2.51)}));
      for (const Allocation& buffer : live) pool.free(buffer.handle);
      if (pass > 0) {
        EXPECT_EQ(pool.stats().driverCalls, calls) << "pass " << pass << ", split " << maxSplit;
      }
    }
  }
}

TEST_F(Stitching, TrimGivesEverythingBack) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const std::vector<Allocation> kept = checkerboard(pool, 4 * kMiB);
  pool.free(take(pool, 30).handle);
  EXPECT_EQ(pool.trim(), 32 * kMiB);
  for (const Allocation& buffer : kept) pool.free(buffer.handle);
  EXPECT_EQ(pool.trim(), 32 * kMiB);
  const standin::Counts counts = standin::counts();
  EXPECT_EQ(counts.usedBytes + counts.handles + counts.mappings + pool.stats().stitches, 0);
}

TEST_F(Stitching, TrimsAroundTheUsedPartOfAStitch) {
  Pool pool(openCudaDevice(0), limitOf(64));
  checkerboard(pool, 4 * kMiB);
  pool.free(take(pool, 32).handle);
  const std::uint64_t calls = pool.stats().driverCalls;
  const Allocation part = take(pool, 12);
  EXPECT_EQ(pool.stats().driverCalls, calls);
  fill(pool, part, 9);
  pool.synchronizeStream(kDefaultStream);
  EXPECT_EQ(pool.trim(), 20 * kMiB);
  EXPECT_EQ(standin::counts().usedBytes, 44 * kMiB);
  EXPECT_TRUE(holds(pool, part, 9));
}

TEST_F(Stitching, MapsOnlyTheNewPagesOfAGrowingBuffer) {
  Pool pool(openCudaDevice(0), limitOf(256));
  checkerboard(pool, 4 * kMiB);
  Allocation buffer = take(pool, 40);
  const auto grow = [&](Size size) { pool.free(std::exchange(buffer, take(pool, size)).handle); };
  grow(42);
  const std::uint64_t maps = standin::calls("cuMemMap");
  grow(44);
  EXPECT_EQ(standin::calls("cuMemMap") - maps, 2);
  pool.validate();
}

TEST_F(Stitching, NeverHoldsAPageTwice) {
  Pool pool(openCudaDevice(0), limitOf(64));
  checkerboard(pool, 4 * kMiB);
  pool.free(take(pool, 24).handle);
  const Allocation front = take(pool, 6);
  const Allocation middle = take(pool, 6);
  pool.free(front.handle);
  pool.free(take(pool, 26).handle);
  pool.free(middle.handle);
  fill(pool, take(pool, 32), 1);
  pool.validate();
}

TEST_F(Stitching, BoundsItsCache) {
  Pool pool(openSimulatedDevice(), limitOf(256));
  std::mt19937_64 random(1);
  std::vector<Allocation> live;
  std::uint64_t most = 0;
  for (int step = 0; step < 20000; step++) {
    while (!live.emplace_back(pool.tryAlloc({(2 + random() % 40) * kMiB}))) {
      live.pop_back();
      std::swap(live[random() % live.size()], live.back());
      pool.free(live.back().handle);
      live.pop_back();
    }
    most = std::max(most, pool.stats().stitches);
  }
  EXPECT_GT(most, 50);
  EXPECT_LT(most, 300);
}

TEST_F(Stitching, DropsItsCacheWhenAddressesRunOut) {
  standin::configure("addressLimit=176MiB");
  Pool pool(openCudaDevice(0), limitOf(64));
  checkerboard(pool, 4 * kMiB);
  pool.free(take(pool, 10).handle);
  const Allocation joined = take(pool, 32);
  EXPECT_EQ(pool.stats().stitches, 1);
  pool.free(joined.handle);

  pool.trim();
  standin::configure("addressLimit=128MiB");
  checkerboard(pool, 4 * kMiB);
  const OutOfMemory error = refusalOf([&] {
    for (;;) take(pool, 10);
  });
  EXPECT_EQ(error.shortage().reason, ShortageReason::Device);
  EXPECT_TRUE(says(error, "no address space"));
  EXPECT_TRUE(pool.tryAlloc({4 * kMiB}));
}

struct CountingFences : ForwardingDevice {
  using ForwardingDevice::ForwardingDevice;
  void synchronize() override { fences++; }
  int fences = 0;
};

TEST_F(Stitching, LiveStitchesDoNotMakeEveryMissWaitForTheDevice) {
  const auto device = std::make_shared<CountingFences>(openSimulatedDevice());
  PoolConfig config = limitOf(34 * 1024);
  config.pageSize = 2 * kMiB;
  Pool pool(device, config);
  checkerboard(pool, 2 * kMiB);
  for (int i = 0; i < 4200; i++) take(pool, 4);
  EXPECT_EQ(device->fences, 0);
}

}  // namespace
}  // namespace vrampool::test
