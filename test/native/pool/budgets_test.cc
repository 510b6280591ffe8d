// A budget is a promise of memory that can really be had.
#include <array>
#include <random>

#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

class Budgets : public StandinTest {};

Request drawing(Size mebibytes, BudgetId budget) {
  return {mebibytes * kMiB, kDefaultStream, kNoTag, kNoOwner, budget};
}

TEST_F(Budgets, AreNotGrantedFromStrandedBytes) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  checkerboard(pool, 3 * kMiB / 2);
  EXPECT_EQ(pool.tryOpenBudget({8 * kMiB}), kNoBudget);
  EXPECT_EQ(pool.explainShortage({8 * kMiB}).shortage().reason, ShortageReason::Fragmentation);
}

TEST_F(Budgets, WhatOutlivesThemStrandsAtMostAPageMoreThanItWouldOutside) {
  const auto largestAfter = [](Size keptBytes, bool inside) {
    Pool pool(openSimulatedDevice(), limitOf(64));
    for (Size round = 0; round < 28; round++) {
      const BudgetId budget = pool.tryOpenBudget({16 * kMiB});
      EXPECT_NE(budget, kNoBudget);
      const Allocation work = pool.alloc(drawing(8 + round % 5, budget));
      pool.alloc({keptBytes, kDefaultStream, kNoTag, kNoOwner, inside ? budget : kNoBudget});
      pool.free(work.handle);
      pool.releaseBudget(budget);
    }
    return pool.stats().largestAllocatableBytes;
  };
  // The first lies in its budget, since the pool has no other memory yet.
  for (const Size bytes : {kKiB, 100 * kKiB, kMiB}) {
    EXPECT_GE(largestAfter(bytes, true) + kMinPageSize, largestAfter(bytes, false)) << bytes;
  }
}

TEST_F(Budgets, ABudgetCountsDeferredBuffersWhoseWorkIsDone) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const StreamId side = pool.createStream();
  const Allocation buffer = take(pool, 48);
  pool.usedOn(buffer.handle, side);
  pool.free(buffer.handle);
  pool.synchronizeStream(side);
  pool.synchronizeStream(kDefaultStream);
  EXPECT_EQ(pool.stats().largestAllocatableBytes, 64 * kMiB);
  EXPECT_NE(pool.tryOpenBudget({32 * kMiB}), kNoBudget) << pool.explainShortage({32 * kMiB}).what();
}

TEST_F(Budgets, ABudgetIsKeptFromOthersWhenTheDeviceIsTheLimit) {
  standin::configure("capacity=1GiB contextBytes=300MiB");
  Pool pool(openCudaDevice(0), limitOf(0));
  const BudgetId budget = pool.tryOpenBudget({400 * kMiB});
  ASSERT_NE(budget, kNoBudget);
  EXPECT_FALSE(pool.tryAlloc({600 * kMiB}));
  EXPECT_NO_THROW(pool.alloc(drawing(400, budget)));
}

TEST_F(Budgets, ABudgetIsTakenFromTheDeviceWhenFreeBytesAreStranded) {
  standin::configure("capacity=1GiB");
  Pool pool(openCudaDevice(0), limitOf(256));
  std::vector<Allocation> all(64);
  for (Allocation& buffer : all) buffer = take(pool, 1);
  for (std::size_t i = 0; i < all.size(); i += 2) pool.free(all[i].handle);
  const BudgetId budget = pool.tryOpenBudget({32 * kMiB});
  ASSERT_NE(budget, kNoBudget);
  ASSERT_TRUE(standin::setNeighbourBytes(kGiB - pool.stats().reservedBytes));
  EXPECT_NO_THROW(pool.alloc(drawing(32, budget)));
}

TEST_F(Budgets, TrimLeavesABudgetItsWholePages) {
  standin::configure("capacity=1GiB");
  Pool pool(openCudaDevice(0), limitOf(256));
  std::vector<Allocation> all(64);
  for (Allocation& buffer : all) buffer = take(pool, 1);
  pool.free(take(pool, 32).handle);
  for (std::size_t i = 0; i < all.size(); i += 2) pool.free(all[i].handle);
  const BudgetId budget = pool.tryOpenBudget({32 * kMiB});
  ASSERT_NE(budget, kNoBudget);
  pool.trim();
  ASSERT_TRUE(standin::setNeighbourBytes(kGiB - pool.stats().reservedBytes));
  EXPECT_NO_THROW(pool.alloc(drawing(32, budget)));
}

TEST_F(Budgets, ABudgetCountsPagesThatTwoStreamsFreedInSmallPieces) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const StreamId side = pool.createStream();
  std::vector<Allocation> small;
  // Each page is shared by the two streams, and a live buffer follows it.
  for (int page = 0; page < 16; page++) {
    for (int i = 0; i < 4; i++) {
      small.push_back(pool.alloc({512 * kKiB, i % 2 == 0 ? kDefaultStream : side}));
    }
    take(pool, 2);
  }
  for (const Allocation& buffer : small) pool.free(buffer.handle);
  const Size reported = pool.stats().largestAllocatableBytes;
  const BudgetId budget = pool.tryOpenBudget({32 * kMiB});
  ASSERT_TRUE(pool.tryAlloc(drawing(32, budget)));
  EXPECT_EQ(reported, 32 * kMiB);
  EXPECT_NE(budget, kNoBudget);
}

TEST_F(Budgets, ARefusedBudgetDoesNotKeepPartOfItsPages) {
  standin::configure("capacity=256MiB unobtainableBytes=32MiB");
  Pool pool(openCudaDevice(0), limitOf(0));
  checkerboard(pool, 4 * kMiB);
  pool.trim();
  const Size before = pool.stats().reservedBytes;
  ASSERT_EQ(pool.tryOpenBudget({130 * kMiB}), kNoBudget);
  EXPECT_EQ(pool.stats().reservedBytes, before);
}

TEST_F(Budgets, TheirMemoryOutlastsTheWorkOfAStreamThatHasClosed) {
  Pool pool(openCudaDevice(0), limitOf(16));
  const StreamId closing = pool.createStream();
  const StreamId next = pool.createStream();
  const BudgetId budget = pool.tryOpenBudget({16 * kMiB});
  const Allocation first = pool.alloc({16 * kMiB, closing, kNoTag, kNoOwner, budget});
  standin::hold(pool.streamHandle(closing));
  standin::launchWrite(pool.streamHandle(closing), first.address, 16 * kMiB, 1);
  pool.free(first.handle);
  pool.closeStream(closing);
  pool.releaseBudget(budget);

  const Allocation second = take(pool, 16, next);
  fill(pool, second, 2);
  pool.device()->synchronize();
  EXPECT_TRUE(holds(pool, second, 2));
}

TEST_F(Budgets, MeasuringInnerWorkTakesNothingFromTheOuterBudget) {
  Pool pool(openSimulatedDevice(), limitOf(64));
  const BudgetId outer = pool.tryOpenBudget({8 * kMiB});
  const BudgetId measure = pool.tryOpenBudget({0, kNoTag, kNoOwner, outer, BudgetKind::Measure});
  const BudgetId inner = pool.tryOpenBudget({16 * kMiB, kNoTag, kNoOwner, measure});
  pool.alloc(drawing(16, inner));
  pool.alloc(drawing(8, outer));
  EXPECT_EQ(pool.budgetFigures(measure).peak, 16 * kMiB);
  EXPECT_EQ(pool.budgetFigures(outer).peak, 8 * kMiB);
}

TEST_F(Budgets, CanAlwaysBeDrawnBesideGroupsAndOtherBudgets) {
  struct Worker {
    Size mebibytes = 0;
    BudgetId budget = kNoBudget;
    std::vector<Allocation> buffers;
  };
  Pool pool(openSimulatedDevice(), limitOf(64));
  std::mt19937_64 random(1);
  std::array<Worker, 4> workers;
  for (int step = 0; step < 200'000; step++) {
    Worker& worker = workers.at(random() % workers.size());
    if (!worker.buffers.empty()) {
      for (const Allocation& buffer : worker.buffers) pool.free(buffer.handle);
      pool.releaseBudget(worker.budget);
      worker = {};
    } else if (worker.budget != kNoBudget) {
      worker.buffers = {pool.tryAlloc(drawing(worker.mebibytes, worker.budget))};
      ASSERT_TRUE(worker.buffers.front()) << "at step " << step;
    } else if (worker.mebibytes = 8 + random() % 40; random() % 2 == 0) {
      worker.budget = pool.tryOpenBudget({worker.mebibytes * kMiB});
    } else if (const auto group = pool.tryAllocAll({{worker.mebibytes * kMiB}, {100}})) {
      worker.buffers = *group;
    }
  }
}

}  // namespace
}  // namespace vrampool::test
