// Stream-ordered reuse, on a driver whose streams run late and which logs every race.
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

class StreamOrder : public StandinTestWithParam<Layout> {
 protected:
  /// A stream that stays busy until something waits for it.
  StreamId busyStream() {
    const StreamId id = pool.createStream();
    standin::hold(pool.streamHandle(id));
    return id;
  }
  Allocation written(Size mebibytes, StreamId stream, std::uint8_t value = 1) {
    const Allocation buffer = take(pool, mebibytes, stream);
    standin::launchWrite(pool.streamHandle(stream), buffer.address, mebibytes * kMiB, value);
    return buffer;
  }
  Allocation writtenOnForeign(Size mebibytes, StreamHandle stream) {
    const Allocation buffer = pool.allocOnForeignStream({mebibytes * kMiB}, stream);
    standin::launchWrite(stream, buffer.address, mebibytes * kMiB, 1);
    return buffer;
  }

  Pool pool{openCudaDevice(0), limitOf(256, GetParam())};
};

TEST_P(StreamOrder, ReusesABlockOnItsOwnStreamWithNoDriverCall) {
  const StreamId stream = busyStream();
  const Allocation first = written(64, stream);
  const std::uint64_t calls = standin::calls();
  pool.free(first.handle);
  EXPECT_EQ(take(pool, 64, stream).address, first.address);
  EXPECT_EQ(standin::calls(), calls);
}

TEST_P(StreamOrder, SharesTheCacheOfAnIdleStream) {
  const StreamId a = pool.createStream();
  const Allocation first = written(200, a);
  pool.free(first.handle);
  pool.synchronizeStream(a);
  EXPECT_EQ(written(200, pool.createStream()).address, first.address);
  EXPECT_EQ(standin::calls("cuStreamWaitEvent"), 0);
}

TEST_P(StreamOrder, GrowsBeforeItWaitsAndWaitsBeforeItFails) {
  standin::hold(0);
  const Allocation first = written(128, kDefaultStream);
  pool.free(first.handle);
  const StreamId other = pool.createStream();
  EXPECT_NE(written(128, other, 2).address, first.address);
  EXPECT_EQ(standin::calls("cuStreamWaitEvent"), 0);

  const Allocation borrowed = written(128, other, 3);
  EXPECT_EQ(borrowed.address, first.address);
  EXPECT_GT(standin::queued(0), 0) << "the host did not wait";
  EXPECT_TRUE(holds(pool, borrowed, 3));
}

TEST_P(StreamOrder, JoinsWhatTwoStreamsFreed) {
  pool.reserve(256 * kMiB);
  const std::vector<StreamId> streams{busyStream(), busyStream()};
  std::vector<Allocation> all(8);
  for (std::size_t i = 0; i < all.size(); i++) all[i] = written(32, streams[i % 2]);
  for (const Allocation& buffer : all) pool.free(buffer.handle);
  EXPECT_TRUE(holds(pool, written(256, streams[0], 5), 5));
}

TEST_P(StreamOrder, LeavesTheIdlePartOfTheReserveToOtherStreams) {
  pool.reserve(128 * kMiB);
  pool.free(written(16, busyStream()).handle);
  const std::uint64_t calls = pool.stats().driverCalls;
  written(112, pool.createStream());
  EXPECT_EQ(pool.stats().driverCalls, calls);
  EXPECT_EQ(standin::calls("cuStreamWaitEvent"), 0);
}

TEST_P(StreamOrder, HoldsABlockBackForAStreamThatUsedIt) {
  const StreamId side = busyStream();
  const Allocation x = written(64, kDefaultStream, 7);
  pool.synchronizeStream(kDefaultStream);
  standin::launchCheck(pool.streamHandle(side), x.address, 64 * kMiB, 7);
  pool.usedOn(x.handle, side);
  pool.free(x.handle);
  EXPECT_EQ(pool.stats().deferredBytes, 64 * kMiB);
  EXPECT_NE(written(64, kDefaultStream).address, x.address);
  pool.synchronizeStream(side);
  EXPECT_EQ(written(64, kDefaultStream).address, x.address);
  EXPECT_EQ(pool.stats().deferredBytes, 0);
}

TEST_P(StreamOrder, WaitsForDeferredBlocksThatPileUp) {
  const StreamId side = busyStream();
  for (int round = 0; round < 50; round++) {
    const Allocation buffer = take(pool, 64);
    standin::synchronize(0);
    standin::launchWrite(pool.streamHandle(side), buffer.address, 64 * kMiB, round);
    pool.usedOn(buffer.handle, side);
    pool.free(buffer.handle);
  }
  EXPECT_EQ(pool.stats().peakReservedBytes, 256 * kMiB);
}

TEST_P(StreamOrder, CountsNothingAsDeferredOnceItsWorkIsDone) {
  const StreamId side = busyStream();
  const Allocation buffer = take(pool, 64);
  pool.usedOn(buffer.handle, side);
  pool.free(buffer.handle);
  pool.synchronizeStream(side);
  EXPECT_EQ(pool.stats().deferredBytes, 0);
}

TEST_P(StreamOrder, OrdersABucketOfAnotherStreamBothWays) {
  const StreamId side = busyStream();
  std::vector<Allocation> buckets(512);
  for (Allocation& bucket : buckets) bucket = pool.alloc({4 * kKiB});
  take(pool, 254);
  standin::hold(0);
  fill(pool, buckets[7], 1);
  pool.free(buckets[7].handle);

  const Allocation lent = pool.alloc({256, side});
  EXPECT_EQ(lent.address, buckets[7].address);
  fill(pool, lent, 2);
  pool.free(lent.handle);
  const Allocation back = pool.alloc({4 * kKiB});
  fill(pool, back, 3);
  EXPECT_TRUE(holds(pool, back, 3));
}

TEST_P(StreamOrder, TrimSkipsBusyMemory) {
  const StreamId stream = busyStream();
  pool.free(written(64, stream).handle);
  EXPECT_EQ(pool.trim(), 0);
  pool.synchronizeStream(stream);
  EXPECT_EQ(pool.trim(), 64 * kMiB);
}

TEST_P(StreamOrder, OrdersTheBuffersOfAClosedStream) {
  const StreamId stream = busyStream();
  const Allocation survivor = written(64, stream, 4);
  pool.free(written(192, stream).handle);
  pool.closeStream(stream);
  EXPECT_TRUE(throwsError([&] { take(pool, 1, stream); }, ErrorCode::Closed, "stream"));
  written(192, pool.createStream());
  EXPECT_TRUE(holds(pool, survivor, 4));
}

TEST_P(StreamOrder, TellsAForeignStreamFromTheOneThatHadItsHandle) {
  take(pool, 192);
  const StreamHandle first = standin::createStream();
  standin::hold(first);
  const Allocation old = writtenOnForeign(64, first);
  pool.free(old.handle);
  standin::destroyStream(first);
  const StreamHandle second = standin::createStream();
  ASSERT_EQ(second, first);
  EXPECT_EQ(writtenOnForeign(64, second).address, old.address);
  EXPECT_EQ(standin::calls("cuStreamWaitEvent"), 0);
  standin::destroyStream(second);
}

TEST_P(StreamOrder, ReusesTheSlotsOfStreamsThatEnded) {
  for (std::size_t i = 0; i < kMaxStreams + 10; i++) {
    const StreamHandle foreign = standin::createStream();
    pool.free(pool.allocOnForeignStream({kKiB}, foreign).handle);
    standin::destroyStream(foreign);
    const StreamId own = pool.createStream();
    pool.free(pool.alloc({kKiB, own}).handle);
    pool.closeStream(own);
  }
  EXPECT_LT(standin::counts().events, 150);
  EXPECT_LE(pool.stats().peakReservedBytes, 72 * kMiB);
}

TEST_P(StreamOrder, RefusesAMissInAnUndeclaredCaptureAndLeavesTheGraphValid) {
  const StreamId stream = pool.createStream();
  standin::beginCapture(pool.streamHandle(stream));
  EXPECT_TRUE(throwsError([&] { take(pool, 32, stream); }, ErrorCode::InvalidArgument, "captur"));
  EXPECT_TRUE(standin::endCapture(pool.streamHandle(stream)));
}

TEST_P(StreamOrder, TakesBackWhatAnOwnerLeft) {
  const StreamId stream = pool.createStream(1);
  standin::hold(pool.streamHandle(stream));
  const Allocation left = pool.alloc({128 * kMiB, stream, kNoTag, 1});
  const Allocation sent = pool.alloc({128 * kMiB, stream, kNoTag, 1});
  fill(pool, left, 1);
  fill(pool, sent, 2);
  const Handle token = pool.transfer(sent.handle);
  pool.releaseOwner(1);
  EXPECT_EQ(written(128, kDefaultStream).address, left.address);
  EXPECT_TRUE(holds(pool, {pool.receive(token, 2).handle}, 2));
  EXPECT_TRUE(throwsError([&] { pool.receive(token, 2); }, ErrorCode::Freed, "token"));
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, StreamOrder,
                         testing::Values(Layout::Pages, Layout::Segments));

TEST_F(StandinTest, OrdersACachedStitchAfterTheWorkOnItsPages) {
  Pool pool(openCudaDevice(0), limitOf(64));
  checkerboard(pool, 4 * kMiB);
  const Allocation first = take(pool, 32);
  pool.free(first.handle);
  const StreamId side = pool.createStream();
  standin::hold(pool.streamHandle(side));
  const Allocation piece = take(pool, 4, side);
  fill(pool, piece, 1);
  pool.free(piece.handle);

  const Allocation again = take(pool, 32);
  EXPECT_EQ(again.address, first.address);
  fill(pool, again, 2);
  pool.synchronizeStream(side);
  EXPECT_TRUE(holds(pool, again, 2));
}

TEST_F(StandinTest, AReceivedBufferWaitsForTheDefaultStreamOfItsReceiver) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const StreamId sender = pool.createStream(1);
  const Allocation sent = pool.alloc({64 * kMiB, sender, kNoTag, 1});
  pool.synchronizeStream(sender);
  const BufferInfo received = pool.receive(pool.transfer(sent.handle), 2);
  standin::hold(0);
  standin::launchWrite(0, received.address, 64 * kMiB, 1);
  pool.free(received.handle);
  const Allocation next = take(pool, 64, sender);
  fill(pool, next, 2);
  pool.synchronizeStream(sender);
  standin::resume(0);
  EXPECT_TRUE(holds(pool, next, 2));
}

}  // namespace
}  // namespace vrampool::test
