// CUDA graph captures: other libraries' are never spoilt, and the memory of ours stays theirs.
#include <future>

#include "capi/caller.h"
#include "native/models/sleeper.h"

namespace vrampool::test {
namespace {

using Mode = standin::CaptureMode;

std::uint64_t fences() { return standin::calls("cuCtxSynchronize"); }

/// Two streams of another library.
class Beside : public StandinTestWithParam<Layout> {
 protected:
  ~Beside() override {
    for (const StreamHandle stream : {theirs, capturing}) standin::destroyStream(stream);
  }

  /// Frees a buffer that `theirs` has yet to write.
  void leaveWork(Pool& pool, Size mebibytes) const {
    const Allocation buffer = pool.allocOnForeignStream({mebibytes * kMiB}, theirs);
    standin::launchWrite(theirs, buffer.address, mebibytes * kMiB, 1);
    pool.free(buffer.handle);
  }

  const StreamHandle theirs = standin::createStream();
  const StreamHandle capturing = standin::createStream();
};
INSTANTIATE_TEST_SUITE_P(BothLayouts, Beside, testing::Values(Layout::Pages, Layout::Segments));

TEST_P(Beside, GrowingTrimmingAndStitchingSpoilNoCapture) {
  for (const Mode mode : {Mode::Global, Mode::Relaxed}) {
    Pool pool(openCudaDevice(0), limitOf(128, GetParam()));
    const StreamId own = pool.createStream();
    standin::beginCapture(capturing, mode);
    leaveWork(pool, 16);
    std::thread([&] {
      const Allocation grown = take(pool, 16, own);
      fill(pool, grown, 2);
      EXPECT_TRUE(holds(pool, grown, 2));
      pool.free(grown.handle);
      EXPECT_EQ(pool.trim(), 16 * kMiB);
      EXPECT_EQ(pool.releaseIdle() + pool.releaseIdle(), 0);
      for (int i = 0; i < 14; i += 2) {
        const Allocation hole = take(pool, 8, own);
        fill(pool, hole, 3);
        take(pool, 8);
        pool.usedOn(hole.handle, kDefaultStream);
        pool.free(hole.handle);
      }
      fill(pool, take(pool, GetParam() == Layout::Pages ? 48 : 8), 4);
    }).join();
    EXPECT_TRUE(standin::endCapture(capturing));
    EXPECT_EQ(fences(), mode == Mode::Global ? 0 : 1) << "only closing fences";
  }
}

TEST_P(Beside, ABlockingStreamsCaptureLetsTheDefaultStreamGrow) {
  const StreamHandle blocking = standin::createStream(0, true);
  {
    Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
    standin::beginCapture(blocking);
    const Allocation buffer = take(pool, 8);
    EXPECT_TRUE(throwsError([&] { fill(pool, buffer, 1); }, ErrorCode::InvalidArgument, "capture"));
    EXPECT_TRUE(standin::endCapture(blocking));
  }
  standin::destroyStream(blocking);
}

TEST_P(Beside, ABudgetTakesOtherMemoryBeforeItFences) {
  Pool pool(openCudaDevice(0), limitOf(32, GetParam()));
  Request request{16 * kMiB};
  request.budget = pool.tryOpenBudget({16 * kMiB});
  const Allocation first = pool.allocOnForeignStream(request, theirs);
  standin::launchWrite(theirs, first.address, request.bytes, 1);
  pool.free(first.handle);
  const Allocation second = pool.alloc(request);
  fill(pool, second, 2);
  pool.validate();
  EXPECT_EQ(fences(), 0);

  pool.free(second.handle);
  take(pool, 16);
  fill(pool, pool.alloc(request), 3);
  EXPECT_EQ(fences(), 1);
}

TEST_P(Beside, ALowerLimitFencesOnlyIfOtherMemoryIsNotEnough) {
  Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
  const Allocation ours = take(pool, 32);
  const Allocation live = take(pool, 16);
  leaveWork(pool, 16);
  pool.free(ours.handle);
  for (const Size limit : {32, 16}) {
    pool.setLimit(limit * kMiB);
    Models(pool).releaseSurplus();
    EXPECT_EQ(pool.stats().reservedBytes, limit * kMiB);
    EXPECT_EQ(fences(), limit == 32 ? 0 : 1);
  }
  pool.free(live.handle);
}

TEST_P(Beside, TheLastResortWaitsUntilCallsHaveDrained) {
  Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
  leaveWork(pool, 64);
  std::future<void> request;
  {
    RuntimeCall call(pool);
    standin::beginCapture(capturing, Mode::Relaxed);
    request = std::async(std::launch::async, [&] { fill(pool, take(pool, 64), 2); });
    EXPECT_EQ(request.wait_for(std::chrono::milliseconds(30)), std::future_status::timeout);
    EXPECT_TRUE(standin::endCapture(capturing));
  }
  request.get();
  EXPECT_EQ(fences(), 1);
}

TEST_P(Beside, ACallMayFenceForItselfUnlessItCanOverdraw) {
  Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
  leaveWork(pool, 64);
  const RuntimeCall call(pool);
  Request request{32 * kMiB};
  request.mayOverdraw = true;
  standin::beginCapture(capturing, Mode::Relaxed);
  pool.freeFinished(pool.allocOnForeignStream(request, std::nullopt).handle);
  EXPECT_TRUE(standin::endCapture(capturing));
  fill(pool, take(pool, 64), 2);
  EXPECT_GE(fences(), 1);
}

TEST_P(Beside, WithoutDeviceWaitsTheMemoryStaysHeld) {
  PoolConfig config = limitOf(64, GetParam());
  config.deviceWaits = false;
  std::string warning;
  {
    Pool pool(openCudaDevice(0), config, [&](const std::string& text) { warning = text; });
    leaveWork(pool, 64);
    EXPECT_FALSE(pool.tryAlloc({kMiB}));
    EXPECT_TRUE(throwsError([&] { pool.synchronize(); }, ErrorCode::Config, "deviceWaits"));
    EXPECT_EQ(pool.trim(), 0);
    leaveWork(pool, 64);
    // A later call on the stream shows that its work is done, so the pool can close cleanly.
    RuntimeCall call(pool);
    Request request{kMiB};
    request.call = call.id;
    pool.free(pool.allocOnForeignStream(request, theirs).handle);
    standin::synchronize(theirs);
    call.finished = true;
  }
  EXPECT_EQ(fences(), 0);
  EXPECT_EQ(warning, "");
}

TEST_P(Beside, WhatFinishedCallsFreedWithoutAStreamIsReusedWithoutAFence) {
  Pool pool(openCudaDevice(0), limitOf(0, GetParam()));
  for (int run = 0; run < 4; run++) {
    RuntimeCall call(pool);
    Request request{16 * kMiB};
    request.call = call.id;
    const Allocation buffer = pool.allocOnForeignStream(request, std::nullopt);
    standin::launchWrite(run % 2 == 0 ? theirs : capturing, buffer.address, request.bytes, 1);
    pool.free(buffer.handle);
    standin::synchronize(run % 2 == 0 ? theirs : capturing);
    call.finished = true;
  }
  EXPECT_LE(pool.stats().peakReservedBytes, 64 * kMiB);
  pool.trim();
  EXPECT_EQ(pool.stats().reservedBytes, 0);
  EXPECT_EQ(fences(), 0);
}

enum class LoadedBy : std::uint8_t { FinishedCall, FailedCall, NoCall };
using SleepBeside = StandinTestWithParam<LoadedBy>;
INSTANTIATE_TEST_SUITE_P(Loads, SleepBeside,
                         testing::Values(LoadedBy::FinishedCall, LoadedBy::FailedCall,
                                         LoadedBy::NoCall));

TEST_P(SleepBeside, FencesOnlyForWorkThatNothingElseAccountsFor) {
  const StreamHandle theirs = standin::createStream();
  const bool proven = GetParam() == LoadedBy::FinishedCall;
  {
    Pool pool(openCudaDevice(0), sleepingIn(kGiB));
    Sleeper model(pool, "model");
    const BudgetId load = model.open(BudgetKind::Load, 0);
    const StreamId own = pool.createStream();
    const Allocation ours = pool.alloc(Sleeper::requestFor(4 * kMiB, load, own));
    standin::hold(pool.streamHandle(own));
    fill(pool, ours, 5);
    Allocation weights;
    {
      RuntimeCall call(pool);
      Request request = Sleeper::requestFor(4 * kMiB, load);
      if (GetParam() != LoadedBy::NoCall) request.call = call.id;
      weights = pool.allocOnForeignStream(request, std::nullopt);
      standin::launchWrite(theirs, weights.address, request.bytes, 6);
      if (proven) standin::synchronize(theirs);
      call.finished = GetParam() != LoadedBy::FailedCall;
    }
    pool.releaseBudget(load);

    std::optional<RuntimeCall> otherModels;
    if (proven) {
      otherModels.emplace(pool);
      standin::beginCapture(theirs);
    }
    std::async(std::launch::async, [&] {
      model.sleep();
      EXPECT_TRUE(model.wake());
    }).get();
    EXPECT_TRUE(!proven || standin::endCapture(theirs));
    EXPECT_EQ(fences(), proven ? 0 : 1);
    EXPECT_EQ(standin::peek(ours.address, 1).front(), 5);
    EXPECT_EQ(standin::peek(weights.address, 1).front(), 6);
  }
  standin::destroyStream(theirs);
}

enum class Kind : std::uint8_t { Created, Adopted, Foreign };

/// Captures on each kind of stream, declared or not, in each layout, with and without `debug`.
class OwnCapture : public StandinTestWithParam<std::tuple<Kind, bool, Layout, bool>> {
 protected:
  static PoolConfig config() {
    PoolConfig config = limitOf(64, std::get<Layout>(GetParam()));
    config.debug = std::get<3>(GetParam());
    return config;
  }
  OwnCapture() {
    if (kind == Kind::Adopted) id = pool.adoptStream(handle);
    if (kind == Kind::Created) handle = pool.streamHandle(id = pool.createStream());
  }
  ~OwnCapture() override {
    pool.validate();
    pool.close();
    standin::destroyStream(theirs);
  }

  Allocation get(Size bytes) {
    // The C ABI names every stream by its handle, and needs no declaration.
    const bool byId = kind == Kind::Adopted || (kind == Kind::Created && declared);
    return byId ? pool.alloc({bytes, id}) : pool.allocOnForeignStream({bytes}, handle);
  }
  void begin() {
    if (declared) graph = pool.beginCapture(handle);
    standin::beginCapture(handle);
  }
  void end() {
    EXPECT_TRUE(standin::endCapture(handle));
    if (declared) pool.endCapture(graph);
  }
  Address useAndFree(Size bytes, std::uint8_t value) {
    const Allocation buffer = get(bytes);
    standin::launchWrite(handle, buffer.address, bytes, value);
    standin::launchCheck(handle, buffer.address, bytes, value);
    pool.free(buffer.handle);
    EXPECT_TRUE(throwsError([&] { pool.free(buffer.handle); }, ErrorCode::Freed));
    return buffer.address;
  }
  /// Takes all that the pool has left, and requires that a launch leaves it alone.
  void expectHarmlessLaunch() {
    pool.synchronize();
    pool.trim();
    std::vector<Allocation> others;
    for (Size bytes = 4 * kMiB; bytes >= kKiB; bytes /= 8) {
      for (int i = 0; i < 20; i++) {
        if (const Allocation buffer = pool.tryAlloc({bytes})) others.push_back(buffer);
      }
    }
    for (const Allocation& buffer : others) fill(pool, buffer, 9);
    standin::launchGraph(handle, standin::lastGraph());
    standin::synchronize(handle);
    for (const Allocation& buffer : others) {
      EXPECT_TRUE(holds(pool, buffer, 9));
      pool.free(buffer.handle);
    }
  }

  const Kind kind = std::get<Kind>(GetParam());
  const bool declared = std::get<1>(GetParam());
  const StreamHandle theirs = standin::createStream();
  Pool pool{openCudaDevice(0), config()};
  StreamHandle handle = theirs;
  StreamId id = kDefaultStream;
  GraphId graph = kUndeclaredGraphs;
};
INSTANTIATE_TEST_SUITE_P(
    Streams, OwnCapture,
    testing::Combine(testing::Values(Kind::Created, Kind::Adopted, Kind::Foreign), testing::Bool(),
                     testing::Values(Layout::Pages, Layout::Segments), testing::Bool()));

TEST_P(OwnCapture, HitsAndMissesStayTheGraphsUntilItIsReleased) {
  const std::array sizes{kKiB, 100 * kKiB, 8 * kMiB};
  for (const Size bytes : sizes) useAndFree(bytes, 1);
  begin();
  for (const Size bytes : sizes) useAndFree(bytes, 2);
  const Allocation output = get(24 * kMiB);
  standin::launchWrite(handle, output.address, 24 * kMiB, 3);
  end();
  pool.free(output.handle);
  EXPECT_EQ(pool.stats().graphBytes, 32 * kMiB + 101 * kKiB);
  expectHarmlessLaunch();

  standin::launchGraph(handle, standin::lastGraph());
  pool.releaseGraph(graph);
  EXPECT_EQ(pool.stats().graphBytes + pool.stats().allocatedBytes, 0);
  fill(pool, take(pool, 64), 4);
}

TEST_P(OwnCapture, ADeclaredOneReusesItsOwnBuffersButNotItsInputs) {
  const Allocation input = get(kMiB);
  begin();
  if (!declared) pool.usedOnForeignStream(input.handle, handle);
  if (declared && kind == Kind::Foreign) pool.usedOnForeignStream(input.handle, handle);
  standin::launchWrite(handle, input.address, kMiB, 1);
  pool.free(input.handle);
  const Address first = useAndFree(kMiB, 2);
  EXPECT_NE(first, input.address);
  EXPECT_EQ(useAndFree(kMiB - 1, 3) == first, declared);
  end();
  EXPECT_EQ(pool.stats().graphBytes, (declared ? 2 : 3) * kMiB);
  expectHarmlessLaunch();
}

TEST_P(OwnCapture, ARefusalOrACopyLeavesItValid) {
  const StreamHandle other = standin::createStream();
  const Allocation held = pool.allocOnForeignStream({40 * kMiB}, other);
  standin::launchWrite(other, held.address, kMiB, 1);
  pool.usedOnForeignStream(held.handle, other);
  if (!config().debug) pool.free(held.handle);
  begin();
  EXPECT_THROW(get(40 * kMiB), OutOfMemory);
  if (kind != Kind::Foreign) {
    const Allocation buffer = get(kMiB);
    EXPECT_TRUE(throwsError([&] { holds(pool, buffer, 0); }, ErrorCode::InvalidArgument, "spoil"));
    EXPECT_TRUE(throwsError([&] { pool.synchronizeStream(id); }, ErrorCode::InvalidArgument));
    EXPECT_TRUE(throwsError([&] { pool.synchronize(); }, ErrorCode::Timeout, "capture"));
  }
  end();
  standin::destroyStream(other);
}

class Graphs : public StandinTest {
 protected:
  Pool pool{openCudaDevice(0), sleepingIn(kGiB, 64)};
  const StreamId stream = pool.createStream();
  const StreamHandle handle = pool.streamHandle(stream);

  std::uint64_t captureWrite(const Request& request, OwnerId owner = kNoOwner) {
    const GraphId graph = pool.beginCapture(handle, owner);
    standin::beginCapture(handle);
    const Allocation buffer = pool.alloc(request);
    standin::launchWrite(handle, buffer.address, request.bytes, 1);
    pool.free(buffer.handle);
    EXPECT_TRUE(standin::endCapture(handle));
    pool.endCapture(graph);
    return standin::lastGraph();
  }
};

TEST_F(Graphs, SleepWithTheirModelAndEndWithIt) {
  Sleeper model(pool, "model");
  const BudgetId load = model.open(BudgetKind::Load, 0);
  const std::uint64_t graph = captureWrite(Sleeper::requestFor(8 * kMiB, load, stream));
  pool.releaseBudget(load);
  pool.releaseGraph(kUndeclaredGraphs);
  standin::launchGraph(handle, graph);
  model.sleep();
  pool.free(take(pool, 64).handle);
  ASSERT_TRUE(model.wake());
  standin::launchGraph(handle, graph);
  EXPECT_EQ(pool.stats().graphBytes, 8 * kMiB);
  model.close();
  EXPECT_EQ(pool.stats().graphBytes + pool.stats().allocatedBytes, 0);
  fill(pool, take(pool, 64), 2);
}

TEST_F(Graphs, EndWithTheirOwner) {
  captureWrite({kMiB, stream, kNoTag, 1}, 1);
  captureWrite({2 * kMiB, stream, kNoTag, 2}, 2);
  pool.releaseOwner(1);
  EXPECT_EQ(pool.stats().allocatedBytes, 2 * kMiB);
}

TEST_F(Graphs, TakeInAStreamThatJoinsTheCapture) {
  const StreamId fork = pool.createStream();
  pool.free(take(pool, 4, fork).handle);
  Device& device = *pool.device();
  const EventHandle event = device.createEvent();
  const GraphId graph = pool.beginCapture(handle);
  standin::beginCapture(handle);
  device.recordEvent(event, handle);
  device.waitForEvent(pool.streamHandle(fork), event);
  pool.free(take(pool, 4, fork).handle);
  EXPECT_TRUE(standin::endCapture(handle));
  device.destroyEvent(event);
  EXPECT_EQ(pool.stats().graphBytes, 4 * kMiB);
  pool.releaseGraph(graph);
  EXPECT_EQ(pool.stats().graphBytes, 0);
  EXPECT_TRUE(throwsError([&] { pool.releaseGraph(graph); }, ErrorCode::Freed, "released"));
}

TEST_F(Graphs, CostAHitOnThePoolsOwnStreamNoDriverCall) {
  captureWrite({kMiB, stream});
  pool.free(take(pool, 4, stream).handle);
  const std::uint64_t calls = standin::calls();
  pool.free(take(pool, 4, stream).handle);
  EXPECT_EQ(standin::calls(), calls);
}

}  // namespace
}  // namespace vrampool::test
