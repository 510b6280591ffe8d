// What adapted runtimes need: overdrafts, external memory, and calls that finish their work.
#include "capi/caller.h"
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

class Runtimes : public StandinTest {};

Request unrefusable(Size mebibytes) {
  Request request{mebibytes * kMiB};
  request.mayOverdraw = true;
  return request;
}

TEST_F(Runtimes, AnOverdraftTakesOnlyWhatIsMissingAndEndsWithItsBuffer) {
  for (const Layout layout : {Layout::Pages, Layout::Segments}) {
    Pool pool(openCudaDevice(0), limitOf(64, layout));
    take(pool, 32);
    pool.free(pool.alloc(unrefusable(32)).handle);
    EXPECT_EQ(pool.overdraft(), 0);

    take(pool, 32);
    const Allocation beyond = pool.allocOnForeignStream(unrefusable(30), std::nullopt);
    EXPECT_EQ(pool.overdraft(), 30 * kMiB);
    pool.validate();
    pool.freeFinished(beyond.handle);
    EXPECT_FALSE(pool.tryAlloc({kMiB})) << "The cache above the limit serves nobody else";
    pool.trim();
    EXPECT_EQ(pool.overdraft(), 0);
    EXPECT_EQ(pool.stats().outOfMemoryErrors, 0);
  }
}

TEST_F(Runtimes, AFullDeviceRefusesEvenAnOverdraft) {
  standin::configure("capacity=64MiB");
  Pool pool(openCudaDevice(0), limitOf(32));
  EXPECT_THROW(pool.alloc(unrefusable(80)), OutOfMemory);
  EXPECT_EQ(pool.stats().reservedBytes, 0);
}

TEST_F(Runtimes, ExternalBytesTakeThePlaceOfCachedAndReservedOnes) {
  for (const Layout layout : {Layout::Pages, Layout::Segments}) {
    Pool pool(openCudaDevice(0), limitOf(64, layout));
    const Allocation live = take(pool, 16);
    fill(pool, live, 7);
    pool.reserve(64 * kMiB);
    const Size free = pool.stats().deviceFreeBytes;

    EXPECT_EQ(refusalOf([&] { pool.allocExternal({49 * kMiB}); }).shortage().reason,
              ShortageReason::Limit);
    EXPECT_EQ(pool.stats().deviceFreeBytes, free);
    const Allocation external = pool.allocExternal({39 * kMiB});
    pool.validate();
    const Stats stats = pool.stats();
    EXPECT_EQ(stats.allocatedBytes, 55 * kMiB);
    EXPECT_EQ(stats.externalBytes, 40 * kMiB);
    EXPECT_EQ(stats.reservedBytes, 64 * kMiB);
    EXPECT_EQ(stats.deviceFreeBytes, free + 40 * kMiB);
    EXPECT_FALSE(pool.tryAlloc({9 * kMiB}));

    pool.free(external.handle);
    EXPECT_TRUE(pool.tryAlloc({48 * kMiB}));
    EXPECT_TRUE(holds(pool, live, 7));
    pool.validate();
  }
}

TEST_F(Runtimes, ExternalBytesDrawOnABudget) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const BudgetId budget = pool.tryOpenBudget({60 * kMiB});
  EXPECT_THROW(pool.allocExternal({60 * kMiB}), OutOfMemory);
  pool.allocExternal({60 * kMiB, kDefaultStream, kNoTag, kNoOwner, budget});
  EXPECT_EQ(pool.budgetFigures(budget).peak, 60 * kMiB);
  pool.validate();
}

TEST_F(Runtimes, OnlyACallThatFinishedSparesTheWaitForTheDevice) {
  for (const bool finished : {true, false}) {
    const StreamHandle theirs = standin::createStream();
    {
      Pool pool(openCudaDevice(0), limitOf(64));
      {
        RuntimeCall call(pool);
        Request request{64 * kMiB};
        request.call = call.id;
        const Allocation tensor = pool.allocOnForeignStream(request, theirs);
        standin::launchWrite(theirs, tensor.address, 64 * kMiB, 1);
        pool.free(tensor.handle);
        if ((call.finished = finished)) standin::synchronize(theirs);
      }
      const auto before = standin::counts().calls.at("cuCtxSynchronize");
      fill(pool, take(pool, 64), 2);
      EXPECT_EQ(standin::counts().calls.at("cuCtxSynchronize") == before, finished);
    }
    standin::destroyStream(theirs);
  }
}

}  // namespace
}  // namespace vrampool::test
