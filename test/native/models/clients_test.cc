// Threads whose models take turns through one queue.
#include <atomic>
#include <thread>

#include "model/client.h"
#include "native/models/sleeper.h"
#include "native/trace/trace_folder.h"

namespace vrampool::test {
namespace {

class Clients : public StandinTestWithParam<std::tuple<Layout, int>> {};

TEST_P(Clients, TakeTurnsWhileTheyTimeOutAbortCloseAndDie) {
  const auto& [layout, seed] = GetParam();
  // In turn, the limit and the device are the bound.
  standin::configure("seed=" + std::to_string(seed) +
                     (seed % 2 == 0 ? "" : " capacity=48MiB neighbourBytes=8MiB"));
  PoolConfig config = limitOf(48, layout);

  config.sleepLimit = seed % 3 * 24 * kMiB;
  config.sleepDir = testing::TempDir();
  Pool pool(openCudaDevice(0), config);
  const LockWatch watch(pool);
  AdmissionQueue queue(pool);

  std::atomic<std::uint64_t> leases{0};
  std::atomic<std::uint64_t> moves{0};
  const auto live = [&, seed = seed, layout = layout](OwnerId owner, int life) {
    Client client(pool, queue, owner, seeded((seed * 10 + owner) * 10 + life), 8 * kMiB,
                  owner == 1);
    for (int step = 1; step <= 150; step++) {
      client.step();
      if (step % 10 == 0) client.audit();
      if (step % 100 == 0) client.settle();
    }
    if (life % 2 == 1) client.finish();
    leases += client.reached().leases;
    moves += layout == Layout::Pages ? client.reached().wakes : client.reached().unloads;
  };
  std::vector<std::thread> threads;
  for (OwnerId owner = 1; owner <= 4; owner++) {
    threads.emplace_back([&, owner] {
      for (int life = 0; life < 3; life++) EXPECT_NO_THROW(live(owner, owner + life));
    });
  }
  for (std::thread& thread : threads) thread.join();

  EXPECT_GT(leases, 100);
  EXPECT_GT(moves, 10);
  EXPECT_EQ(leftovers(pool, queue), "");
  EXPECT_EQ(pool.stats().reservedBytes, 0);
  EXPECT_EQ(standin::counts().streams + standin::counts().pinned, 0);
}

class Miss : public StandinTestWithParam<Size> {};

TEST_P(Miss, TakesOnlyWhatItLacksFromAnIdleModelWhoseBytesAllComeBack) {
  Pool pool(openCudaDevice(0), sleepingIn(GetParam(), 64));
  const LockWatch watch(pool);
  AdmissionQueue queue(pool);
  queue.join(1, [] {});
  const ModelId id = queue.defineModel("model", 0, {1});
  const auto next = [&] {
    Outcome found;
    EXPECT_TRUE(trace::eventually([&] {
      for (const Outcome& outcome : queue.collect(1)) {
        if (outcome.ticket != 0) found = outcome;
      }
      return found.ticket != 0;
    }));
    return found;
  };
  const auto lease = [&] {
    const Outcome outcome = next();
    EXPECT_FALSE(outcome.error);
    queue.release(outcome.ticket, outcome.budget);
  };
  queue.submit(1, {{Kind::Lease, 0, id}});
  const BudgetId load = next().budget;
  std::vector<Allocation> weights;
  for (std::uint8_t i = 0; i < 24; i++) {
    weights.push_back(pool.alloc(Sleeper::requestFor(2 * kMiB, load)));
    fill(pool, weights.back(), i);
  }
  queue.endLoad(1, id, true);
  lease();

  EXPECT_FALSE(pool.tryAlloc({20 * kMiB}));
  const Allocation large = take(pool, 20);
  EXPECT_EQ(pool.stats().models.at(0).savedBytes, 4 * kMiB);
  EXPECT_EQ(pool.stats().outOfMemoryErrors, 0);
  fill(pool, large, 0xee);
  pool.free(large.handle);

  queue.submit(1, {{Kind::Lease, 0, id}});
  lease();
  for (std::uint8_t i = 0; i < 24; i++) EXPECT_TRUE(holds(pool, weights[i], i));
}

INSTANTIATE_TEST_SUITE_P(EachPlace, Miss, kSleepLimits);

const auto kLayouts = testing::Values(Layout::Pages, Layout::Segments);
INSTANTIATE_TEST_SUITE_P(Quick, Clients, testing::Combine(kLayouts, testing::Range(0, 2)));
INSTANTIATE_TEST_SUITE_P(LongSweep, Clients, testing::Combine(kLayouts, testing::Range(2, 12)));

}  // namespace
}  // namespace vrampool::test
