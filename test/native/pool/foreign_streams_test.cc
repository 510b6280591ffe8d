// Memory that other runtimes use, on streams that the pool cannot watch.
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

class ForeignStreams : public StandinTest {};

/// Frees a buffer that fills the pool while `theirs` has yet to write it, then reuses the memory.
void expectReuseAfterLateWrite(Pool& pool, const Allocation& tensor, StreamHandle theirs) {
  standin::hold(theirs);
  standin::launchWrite(theirs, tensor.address, 64 * kMiB, 1);
  pool.free(tensor.handle);
  const Allocation next = take(pool, 64);
  fill(pool, next, 2);
  pool.synchronizeStream(kDefaultStream);
  standin::resume(theirs);
  EXPECT_TRUE(holds(pool, next, 2));
}

TEST_F(ForeignStreams, AForeignBufferOutlivesTheAdoptionOfItsStream) {
  const StreamHandle theirs = standin::createStream();
  {
    Pool pool(openCudaDevice(0), limitOf(64));
    const StreamId adopted = pool.adoptStream(theirs);
    const Allocation tensor = pool.allocOnForeignStream({64 * kMiB}, theirs);
    pool.closeStream(adopted);
    standin::synchronize(0);
    expectReuseAfterLateWrite(pool, tensor, theirs);
  }
  standin::destroyStream(theirs);
}

TEST_F(ForeignStreams, AForeignUseOutlivesTheAdoptionOfItsStream) {
  const StreamHandle theirs = standin::createStream();
  {
    Pool pool(openCudaDevice(0), limitOf(64));
    const StreamId adopted = pool.adoptStream(theirs);
    const Allocation tensor = take(pool, 64);
    pool.usedOnForeignStream(tensor.handle, theirs);
    pool.closeStream(adopted);
    expectReuseAfterLateWrite(pool, tensor, theirs);
  }
  standin::destroyStream(theirs);
}

TEST_F(ForeignStreams, ReusesTheSlotsOfForeignStreamsThatOnlyUsedABuffer) {
  Pool pool(openCudaDevice(0), limitOf(256));
  for (std::size_t i = 0; i < kMaxStreams + 10; i++) {
    const StreamHandle theirs = standin::createStream();
    const Allocation buffer = pool.alloc({kKiB});
    EXPECT_NO_THROW(pool.usedOnForeignStream(buffer.handle, theirs)) << "stream " << i;
    pool.free(buffer.handle);
    standin::destroyStream(theirs);
    if (HasFailure()) break;
  }
}

TEST_F(ForeignStreams, AnIdleForeignUserDoesNotMakeThePoolGrow) {
  const StreamHandle theirs = standin::createStream();
  {
    Pool pool(openCudaDevice(0), limitOf(0));
    for (int i = 0; i < 300; i++) {
      const Allocation buffer = take(pool, 64);
      pool.usedOnForeignStream(buffer.handle, theirs);
      pool.free(buffer.handle);
      standin::synchronize(theirs);
    }
    EXPECT_LE(pool.stats().peakReservedBytes / kMiB, 256);
  }
  standin::destroyStream(theirs);
}

TEST_F(ForeignStreams, OneWaitLetsTrimReleaseADeferredBufferOfAForeignStream) {
  const StreamHandle theirs = standin::createStream();
  {
    Pool pool(openCudaDevice(0), limitOf(64));
    const Allocation buffer = pool.allocOnForeignStream({64 * kMiB}, theirs);
    pool.usedOn(buffer.handle, kDefaultStream);
    pool.free(buffer.handle);
    EXPECT_EQ(pool.trim(), 0);
    pool.synchronize();
    EXPECT_EQ(pool.trim(), 64 * kMiB);
  }
  standin::destroyStream(theirs);
}

TEST_F(ForeignStreams, ACallSaysNothingOfAStreamThatTookTheIndexOfItsOwn) {
  const StreamHandle ofCall = standin::createStream();
  const StreamHandle theirs = standin::createStream();
  {
    Pool pool(openCudaDevice(0), limitOf(64));
    Request request{64 * kMiB};
    request.call = pool.beginCall();
    pool.free(pool.allocOnForeignStream(request, ofCall).handle);
    pool.synchronize();
    const Allocation tensor = take(pool, 64);
    pool.usedOnForeignStream(tensor.handle, theirs);
    pool.free(tensor.handle);
    pool.endCall(request.call, true);
    EXPECT_EQ(pool.stats().deferredBytes, 64 * kMiB);
  }
  standin::destroyStream(ofCall);
  standin::destroyStream(theirs);
}

TEST_F(ForeignStreams, AnAdoptionEndsWithTheStreamOfAnotherOwner) {
  Pool pool(openCudaDevice(0), limitOf(64));
  const StreamId adopted = pool.adoptStream(pool.streamHandle(pool.createStream(1)), 2);
  pool.releaseOwner(1);
  EXPECT_TRUE(throwsError([&] { pool.synchronizeStream(adopted); }, ErrorCode::Closed));
}

}  // namespace
}  // namespace vrampool::test
