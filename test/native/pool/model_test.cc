#include "model/model.h"

#include <gtest/gtest.h>

#include <thread>
#include <tuple>

#include "device/cuda_device.h"
#include "native/support/devices.h"
#include "native/support/standin_test.h"

namespace vrampool::test {
namespace {

PoolConfig configFor(Layout layout, int seed) {
  PoolConfig config;
  config.limit = 96 * kMiB;
  config.layout = layout;
  config.pageSize = seed % 3 == 2 ? 8 * kMiB : 0;
  config.maxSplitSize = seed % 2 == 1 ? 4 * kMiB : 0;
  config.bucketsPerAlloc = seed % 4 == 3 ? 3 : kDefaultBucketsPerAlloc;
  config.sleepLimit = seed % 3 * 12 * kMiB;
  config.sleepDir = testing::TempDir();
  return config;
}

/// The last says whether there are models too.
using Case = std::tuple<std::string, Layout, int, bool>;
class ModelTest : public StandinTestWithParam<Case> {};

TEST_P(ModelTest, HoldsThroughRandomOperations) {
  const auto& [device, layout, seed, models] = GetParam();
  if (seed >= 2) standin::configure("seed=" + std::to_string(seed));
  PoolConfig config = configFor(layout, seed);
  // At this limit, pages are of 32 MiB at first and of 2 MiB in the end.
  const bool sparse = device == "simulated" || (device == "cuda" && !models);
  const bool mixed = seed % 5 == 4 && sparse && layout == Layout::Pages;
  if (mixed) config = {8 * kGiB, "", config.maxSplitSize, config.bucketsPerAlloc};
  Pool pool(openDevice(device), config);
  const LockWatch watch(pool);
  Model model(pool, seeded(seed), {true, true, 1, mixed ? 32 * kMiB : 0, models});
  const bool sleeps = models && layout == Layout::Pages && device != "host" && config.pageSize == 0;
  // With some seeds it takes longer until a model that has pages goes to sleep.
  const int leastSteps = device == "host" ? 600 : 2500;
  const auto goesOn = [&](int step) {
    return step < leastSteps || (sleeps && model.reached().savedBuffers == 0 && step < 10000);
  };
  for (int step = 0; goesOn(step); step++) {
    ASSERT_NO_THROW(model.step()) << "at step " << step;
    ASSERT_NO_THROW(model.audit()) << "at step " << step;
  }
  EXPECT_GT(model.refusals(), 0);
  EXPECT_GT(model.reached().insideBudgets, 0);
  if (sleeps) {
    EXPECT_GT(model.reached().savedBuffers, 0);
  }
  model.finish();

  pool.synchronize();
  pool.trim();
  pool.trim();
  const Stats stats = pool.stats();
  EXPECT_EQ(stats.slabs + stats.deferredBytes, 0);
  if (layout == Layout::Pages) {
    // The reserve may end within a page, which can be one of a model's.
    const Size largestPage = models ? std::min(config.limit / 3, 64 * kMiB) : mixed ? 32 * kMiB : 0;
    EXPECT_LE(stats.reservedBytes, stats.reserveBytes + excess(largestPage, 2 * kMiB));
  }
  pool.close();
}

INSTANTIATE_TEST_SUITE_P(Everywhere, ModelTest,
                         testing::Combine(testing::Values("cuda", "host", "simulated"),
                                          testing::Values(Layout::Pages, Layout::Segments),
                                          testing::Range(0, 5), testing::Values(false)));
INSTANTIATE_TEST_SUITE_P(WithModels, ModelTest,
                         testing::Combine(testing::Values("cuda", "host", "simulated"),
                                          testing::Values(Layout::Pages, Layout::Segments),
                                          testing::Range(2, 5), testing::Values(true)));
INSTANTIATE_TEST_SUITE_P(LongSweep, ModelTest,
                         testing::Combine(testing::Values("cuda"),
                                          testing::Values(Layout::Pages, Layout::Segments),
                                          testing::Range(5, 25), testing::Bool()));

class StressTest : public StandinTestWithParam<std::tuple<Layout, Size>> {};

TEST_P(StressTest, HoldsWithManyThreadsAndStreams) {
  standin::configure("seed=7");
  PoolConfig config = configFor(std::get<Layout>(GetParam()), 1);
  config.limit = std::get<Size>(GetParam());
  Pool pool(openCudaDevice(0), config);
  const LockWatch watch(pool);
  std::vector<std::thread> threads;
  for (OwnerId owner = 1; owner <= 6; owner++) {
    threads.emplace_back([&pool, owner] {
      EXPECT_NO_THROW({
        // A pool this large would have sleeps copy gibibytes.
        const bool models = owner % 2 == 0 && pool.limit() < kGiB;
        Model model(pool, seeded(owner), {false, true, owner, 0, models});
        for (int step = 0; step < 2000; step++) {
          model.step();
          if (step % 100 == 0) model.audit();
        }
        model.finish();
      });
    });
  }
  for (std::thread& thread : threads) thread.join();
  pool.validate();
  EXPECT_EQ(pool.stats().liveBuffers, 0);
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, StressTest,
                         testing::Combine(testing::Values(Layout::Pages, Layout::Segments),
                                          testing::Values(256 * kMiB, 4 * kGiB)));

}  // namespace
}  // namespace vrampool::test
