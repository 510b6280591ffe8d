// A model's bytes and addresses survive its sleep, and nothing is left behind.
#include <deque>

#include "native/models/sleeper.h"
#include "native/support/file_faults.h"

namespace vrampool::test {
namespace {

class Sleep : public StandinTestWithParam<Size> {
 protected:
  Sleep() { model.load(9 * kMiB); }
  ~Sleep() override { fileFaults() = {}; }

  void TearDown() override {
    model.freeAll();
    model.close();
    expectAllReturned(pool);
    EXPECT_EQ(openDescriptors(), descriptors);
  }

  std::ptrdiff_t descriptors = openDescriptors();
  Pool pool{openCudaDevice(0), sleepingIn(GetParam())};
  LockWatch watch{pool};
  Sleeper model{pool, "model"};
};

TEST_P(Sleep, KeepsEveryByteWhileOthersUseThePages) {
  const Size allocated = pool.stats().allocatedBytes;
  for (int round = 0; round < 2; round++) {
    model.sleep();
    EXPECT_EQ(standin::counts().pinned > 0, GetParam() > 0);
    EXPECT_LE(standin::counts().pinnedBytes, GetParam());
    EXPECT_EQ(openDescriptors(), descriptors + (GetParam() < kGiB ? 1 : 0));
    EXPECT_EQ(pool.stats().models.at(0).savedBytes, allocated);
    EXPECT_TRUE(
        throwsError([&] { InFlightUse(pool, model.buffer(0)); }, ErrorCode::Asleep, "model"));

    const Allocation all = take(pool, 256);
    fill(pool, all, 0xee);
    pool.free(all.handle);
    ASSERT_TRUE(model.wake());
    EXPECT_TRUE(model.intact());
    EXPECT_EQ(pool.stats().allocatedBytes, allocated);
    pool.validate();
  }
  pool.trim();
  EXPECT_EQ(openDescriptors(), descriptors);
}

TEST_P(Sleep, AHalfWokenModelSleepsAgain) {
  model.sleep();
  const Allocation crowd = model.crowdOut();
  EXPECT_FALSE(model.wake());
  EXPECT_TRUE(model.halfAwake());
  pool.validate();
  model.sleep();
  EXPECT_EQ(model.present(), 0);
  pool.free(crowd.handle);
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

TEST_P(Sleep, BuffersAreFreedMeanwhileAndTheirPagesDoNotComeBack) {
  model.sleep();
  const Size missing = model.absent();
  model.free(3);
  model.free(0);
  pool.validate();
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
  EXPECT_LE(model.present(), missing - 8 * kMiB);
}

TEST_P(Sleep, AHalfWokenModelThatClosesKeepsNoPagesForBuffersThatAreFreedLater) {
  model.sleep();
  const Allocation crowd = model.crowdOut();
  ASSERT_FALSE(model.wake());
  model.close();
  pool.free(crowd.handle);
  model.freeAll();
  expectAllReturned(pool);
}

TEST_P(Sleep, LeavesPageByPageAndBringsBackOnlyThose) {
  model.sleep();
  ASSERT_TRUE(model.wake());
  pool.trim();
  const standin::Counts all = standin::counts();
  Size gone = 0;
  for (std::uint64_t pages = 1; pages <= all.handles; pages++) {
    model.sleep(gone + 1);
    pool.trim();
    EXPECT_EQ(standin::counts().handles, all.handles - pages);
    gone = all.usedBytes - standin::counts().usedBytes;
    pool.validate();

    const std::uint64_t mapped = standin::calls("cuMemMap");
    ASSERT_TRUE(model.wake());
    EXPECT_EQ(standin::calls("cuMemMap") - mapped, pages);
    EXPECT_TRUE(model.intact());
  }
}

TEST_P(Sleep, AModelThatHasLeftInStepsHoldsNothingOnTheDevice) {
  while (model.present() > 0 && !HasFailure()) model.sleep(1), pool.validate();
  pool.trim();
  const standin::Counts counts = standin::counts();
  EXPECT_EQ(counts.usedBytes + counts.handles + counts.mappings + counts.streams, 0);
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

TEST_P(Sleep, SleepingModelsShareOneFile) {
  std::deque<Sleeper> others;
  for (const char* name : {"a", "b", "c"}) {
    others.emplace_back(pool, name).load();
    others.back().sleep();
  }
  EXPECT_EQ(openDescriptors(), descriptors + (GetParam() < kGiB ? 1 : 0));
  for (Sleeper& other : others) {
    ASSERT_TRUE(other.wake());
    EXPECT_TRUE(other.intact());
    other.freeAll();
    other.close();
  }
}

TEST_P(Sleep, DoesNotBeginWhileACopyUsesABuffer) {
  std::optional<InFlightUse> copy(std::in_place, pool, model.buffer(0));
  EXPECT_FALSE(Models(pool).beginEviction(model.id()));
  copy.reset();
  model.sleep();
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

TEST_P(Sleep, GoesOnAfterShortAndInterruptedReadsAndWrites) {
  fileFaults() = {0, 3, EINTR, 333 * kKiB};
  model.sleep();
  fileFaults().count = 0;
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

TEST_P(Sleep, UsesTheFileIfTheHostHasNoPinnedMemory) {
  standin::configure("pinnedCapacity=1MiB");
  model.sleep();
  EXPECT_EQ(openDescriptors(), descriptors + 1);
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

INSTANTIATE_TEST_SUITE_P(EachPlace, Sleep, kSleepLimits);

class SleepOnDisk : public Sleep {
 protected:
  /// The bytes that a sleep and a wake write.
  Size cycle() {
    fileFaults().writtenBytes = 0;
    model.sleep();
    EXPECT_TRUE(model.wake());
    EXPECT_TRUE(model.intact());
    return fileFaults().writtenBytes;
  }
};

TEST_P(SleepOnDisk, WritesUnchangedBytesOnceAndMissesNoChangedByte) {
  const Size all = cycle();
  EXPECT_GE(all, pool.stats().allocatedBytes);
  EXPECT_EQ(cycle(), 0);
  for (const auto& [buffer, offset] : {std::pair<int, Size>{0, 0}, {1, 76}, {3, 9 * kMiB - 1}}) {
    model.changeByte(buffer, offset);
    const Size written = cycle();
    EXPECT_GT(written, 0);
    EXPECT_LT(written, all / 2);
  }
  EXPECT_EQ(cycle(), 0);
}

TEST_P(SleepOnDisk, StaleCopiesGiveWayWhenTheDiskIsFull) {
  cycle();
  Sleeper other(pool, "other");
  fileFaults() = {0, 1};
  model.free(3);
  other.load();
  other.sleep();
  ASSERT_TRUE(other.wake());
  EXPECT_TRUE(other.intact());
  other.freeAll();
  other.close();
  cycle();
}

TEST_P(SleepOnDisk, NoCopyIsKeptOnADiskThatIsShort) {
  fileFaults().diskIsShort = true;
  const Size all = cycle();
  EXPECT_EQ(openDescriptors(), descriptors);
  EXPECT_EQ(cycle(), all);
}

TEST_P(SleepOnDisk, AClosedModelLeavesNoCopyBesideAnOpenOne) {
  Sleeper other(pool, "other");
  cycle();
  model.freeAll();
  model.close();
  EXPECT_EQ(openDescriptors(), descriptors);
}

INSTANTIATE_TEST_SUITE_P(WithoutRam, SleepOnDisk, testing::Values(Size{0}));

TEST_F(StandinTest, AFullDiskOrAMissingFolderIsAClearErrorAndTheModelStaysAwake) {
  for (const std::string folder : {"", "missing"}) {
    PoolConfig config = sleepingIn(2 * kMiB);
    config.sleepDir += folder;
    Pool pool(openCudaDevice(0), config);
    Sleeper model(pool, "model");
    model.load();
    const std::ptrdiff_t descriptors = openDescriptors();
    const std::string cause = folder.empty() ? "No space left on device" : "No such file";
    for (const std::string& text : {cause, config.sleepDir, std::string("VRAMPOOL_SLEEP_DIR")}) {
      fileFaults() = {0, 1};
      EXPECT_TRUE(throwsError([&] { model.sleep(); }, ErrorCode::Storage, text));
    }
    fileFaults() = {};
    EXPECT_FALSE(model.asleep());
    EXPECT_TRUE(model.intact());
    EXPECT_EQ(openDescriptors(), descriptors);
  }
}

TEST_F(StandinTest, ASleepLeavesTheReserveToTheWake) {
  standin::configure("capacity=1GiB");
  Pool pool(openCudaDevice(0), sleepingIn(kGiB));
  const LockWatch watch(pool);
  Sleeper model(pool, "model");
  model.load();
  pool.reserve(pool.stats().reservedBytes);
  model.sleep();
  Models(pool).releaseSurplus();
  pool.trim();
  EXPECT_EQ(pool.stats().reservedBytes, pool.stats().reserveBytes);

  ASSERT_TRUE(standin::setNeighbourBytes(kGiB - standin::counts().usedBytes));
  const Allocation all = pool.alloc({pool.stats().reserveBytes});
  pool.free(all.handle);
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
  Models(pool).releaseSurplus();
  EXPECT_EQ(pool.stats().reservedBytes, pool.stats().reserveBytes);
}

TEST_F(StandinTest, AWakeThatTheDeviceRefusesSucceedsOnceTheNeighbourHasGone) {
  standin::configure("capacity=256MiB");
  Pool pool(openCudaDevice(0), sleepingIn(kGiB));
  const LockWatch watch(pool);
  Sleeper model(pool, "model");
  model.load();
  model.sleep();
  pool.trim();
  ASSERT_TRUE(standin::setNeighbourBytes(258 * kMiB - model.absent()));
  EXPECT_FALSE(model.wake());
  EXPECT_TRUE(model.halfAwake());
  ASSERT_TRUE(standin::setNeighbourBytes(0));
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

TEST_F(StandinTest, AWakeGathersFreePagesAboveALoweredLimit) {
  Pool pool(openCudaDevice(0), sleepingIn(kGiB));
  Sleeper model(pool, "model");
  model.load();
  const Allocation cached = take(pool, 8);
  model.sleep();
  pool.free(cached.handle);
  pool.setLimit(model.absent());
  ASSERT_TRUE(model.wake());
  EXPECT_TRUE(model.intact());
}

}  // namespace
}  // namespace vrampool::test
