#include "runtime/managed_pool.h"

#include <gtest/gtest.h>

#include <thread>

#include "native/config/settings_support.h"
#include "native/support/standin_test.h"
#include "native/trace/trace_folder.h"
#include "runtime/shared_pools.h"
#include "runtime/warnings.h"

namespace vrampool::settings_support {
namespace {

Pairs onSimulated(Pairs options) {
  options.emplace(options.begin(), "backend", "simulated");
  return options;
}

Settings simulated(const Pairs& options) { return fromOptions(onSimulated(options)); }

// Warnings come once in a process, so each test provokes texts of its own.
class ManagedPoolTest : public test::StandinTest {
 protected:
  void SetUp() override {
    setWarningSink([this](const std::string& text) { warnings.push_back(text); });
  }
  void TearDown() override { setWarningSink({}); }

  Texts warnings;
};

TEST_F(ManagedPoolTest, WarnsOnceForEachText) {
  for (const char* text : {"first text", "second text", "first text"}) warnOnce(text);
  EXPECT_EQ(warnings, (Texts{"first text", "second text"}));
}

TEST_F(ManagedPoolTest, APoolThatOutlivesAnOwnerKeepsItsTokensOnlyIfItIsShared) {
  for (const auto use : {ManagedPool::Use::Private, ManagedPool::Use::Shared}) {
    ManagedPool managed(simulated({}), use);
    managed.keepOpen();
    managed.transit().send(managed.pool().alloc({kMiB}).handle, 7);
    managed.leave(kNoOwner + 1);
    const std::size_t kept = managed.shared() ? 1 : 0;
    EXPECT_EQ(managed.pool().stats().liveBuffers, kept);
    EXPECT_EQ(managed.transit().sentBy(7).size(), kept);
  }
}

TEST_F(ManagedPoolTest, AutoUsesTheGpuAndTakesSharesOfIt) {
  standin::reset("devices=2 capacity=1GiB");
  ManagedPool managed(fromVariables({{"VRAMPOOL_DEVICE", "1"}, {"VRAMPOOL_LIMIT", "75%"}}));
  EXPECT_EQ(managed.settings().backend, Backend::Cuda);
  EXPECT_EQ(managed.pool().deviceInfo().ordinal, 1);
  EXPECT_EQ(managed.settings().limit->bytes, 768 * kMiB);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(ManagedPoolTest, AutoUsesTheHostWithOneWarningAndCudaNever) {
  standin::reset("devices=0");
  EXPECT_EQ(ManagedPool(Settings{}).settings().backend, Backend::Host);
  EXPECT_EQ(ManagedPool(Settings{}).settings().backend, Backend::Host);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(mentions(warnings[0], {"host memory", "no GPU", "VRAMPOOL_BACKEND"}));
  EXPECT_THROW(ManagedPool(fromOptions({{"backend", "cuda"}})), Error);
}

TEST_F(ManagedPoolTest, AutoDoesNotHideABrokenDriver) {
  standin::reset("initError=803");
  EXPECT_THROW(ManagedPool(Settings{}), Error);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(ManagedPoolTest, AReserveThatTheDeviceRefusesLeavesNothingHeld) {
  standin::reset("capacity=256MiB");
  ASSERT_TRUE(standin::setNeighbourBytes(200 * kMiB));
  EXPECT_THROW(ManagedPool(fromOptions({{"reserve", "50%"}})), OutOfMemory);
  EXPECT_EQ(standin::leaks(), "");
}

TEST_F(ManagedPoolTest, TheSimulatedDeviceIsAsLargeAsTheLimit) {
  EXPECT_EQ(ManagedPool(simulated({})).pool().deviceInfo().totalBytes, 80 * kGiB);
  EXPECT_EQ(ManagedPool(simulated({{"limit", "1TiB"}})).pool().deviceInfo().totalBytes,
            1024 * kGiB);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(ManagedPoolTest, ResolvesSharesAndEveryAuto) {
  ManagedPool managed(simulated({{"limit", "10%"}, {"reserve", "1.25%"}}));
  const Settings& settings = managed.settings();
  EXPECT_EQ(settings.limit->bytes, 8 * kGiB);
  EXPECT_EQ(settings.reserve.bytes, kGiB);
  EXPECT_EQ(settings.layout, Layout::Pages);
  EXPECT_GE(settings.pageSize, kMinPageSize);
  EXPECT_EQ(settings.pageSize, managed.pool().config().pageSize);
  EXPECT_EQ(managed.pool().stats().reservedBytes, kGiB);
  EXPECT_EQ(managed.pool().config().limitOrigin, "the limit option");
}

TEST_F(ManagedPoolTest, TheLimitCapsTheReserve) {
  ManagedPool equal(simulated({{"limit", "65MiB"}, {"reserve", "65MiB"}}));
  EXPECT_EQ(equal.settings().reserve.bytes, 64 * kMiB);
  EXPECT_TRUE(warnings.empty());

  ManagedPool above(simulated({{"limit", "64MiB"}, {"reserve", "1GiB"}}));
  EXPECT_EQ(above.pool().stats().reservedBytes, 64 * kMiB);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(mentions(warnings[0], {"1 GiB of the reserve option", "the reserve is 64 MiB"}));
}

TEST_F(ManagedPoolTest, AReserveLargerThanTheDeviceFails) {
  EXPECT_THROW(ManagedPool(simulated({{"reserve", "81GiB"}})), OutOfMemory);
}

TEST_F(ManagedPoolTest, TheDeviceCapsTheLimit) {
  ManagedPool managed(fromOptions({{"backend", "host"}, {"limit", "900TiB"}}));
  EXPECT_LE(managed.settings().limit->bytes, managed.pool().deviceInfo().totalBytes);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(mentions(warnings[0], {"900 TiB", "more than the device has"}));
}

TEST_F(ManagedPoolTest, ReleasesIdleMemoryDownToTheReserve) {
  ManagedPool managed(simulated({{"limit", "1GiB"}, {"reserve", "8MiB"}, {"idleReleaseMs", "2"}}));
  Pool& pool = managed.pool();
  pool.free(pool.alloc({256 * kMiB}).handle);
  EXPECT_TRUE(trace::eventually([&] { return pool.stats().reservedBytes == 8 * kMiB; }));
}

TEST_F(ManagedPoolTest, ClosesWithoutWaitingForItsTimer) {
  ManagedPool managed(simulated({{"idleReleaseMs", "2147483647"}}));
  managed.close();
  managed.close();
  EXPECT_TRUE(managed.pool().closed());
}

TEST_F(ManagedPoolTest, StaysOpenOnceKeptOpen) {
  ManagedPool managed(simulated({}));
  managed.keepOpen();
  managed.close();
  EXPECT_FALSE(managed.pool().closed());
}

TEST_F(ManagedPoolTest, RecordsATraceUntilItIsClosed) {
  const trace::TraceFolder folder;
  ManagedPool managed(simulated({{"limit", "8MiB"}, {"trace", folder.file()}}));
  Pool& pool = managed.pool();
  pool.free(pool.alloc({1000, kDefaultStream, pool.tag("kv")}).handle);
  EXPECT_THROW(pool.alloc({kGiB}), OutOfMemory);
  managed.close();
  EXPECT_EQ(folder.read(),
            "op,id,bytes,stream,tag\nalloc,1,1000,0,\"kv\"\nfree,1,,,\nrefused,,1073741824,0,\n");
}

TEST_F(ManagedPoolTest, RecordsEveryThread) {
  const trace::TraceFolder folder;
  ManagedPool managed(simulated({{"trace", folder.file()}}));
  const auto work = [&pool = managed.pool()] {
    for (int i = 0; i < 20000; i++) pool.free(pool.alloc({512}).handle);
  };
  std::thread other(work);
  work();
  other.join();
  managed.close();
  const std::string text = folder.read();
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 80001);
  EXPECT_NE(text.find("free,40000,,,\n"), std::string::npos);
}

TEST_F(ManagedPoolTest, AnUnwritableTraceIsAConfigError) {
  const trace::TraceFolder folder;
  const Settings settings = simulated({{"idleReleaseMs", "1"}, {"trace", folder.file("no/t.csv")}});
  EXPECT_TRUE(refuses([&] { const ManagedPool managed(settings); }, {"the trace option"}));
}

// Shared pools last as long as the process, so each test has a device number of its own.
std::shared_ptr<ManagedPool> shared(const char* device, Pairs options) {
  options.emplace_back("device", device);
  return sharedPool({onSimulated(options), {}});
}

TEST(SharedPools, ThreadsThatRaceGetOnePoolThatCannotBeClosed) {
  std::shared_ptr<ManagedPool> theirs;
  std::thread other([&] { theirs = shared("100", {}); });
  const auto ours = shared("100", {});
  other.join();
  EXPECT_EQ(ours, theirs);
  EXPECT_NE(ours, shared("101", {}));
  ours->close();
  EXPECT_FALSE(ours->pool().closed());
}

TEST(SharedPools, ALaterCallMayRepeatWhatWasAskedOrResolved) {
  const auto pool = shared("102", {{"limit", "65MiB"}, {"layout", "pages"}});
  for (const Pairs& options : std::vector<Pairs>{{},
                                                 {{"limit", "68157440"}},
                                                 {{"limit", "64MiB"}},
                                                 {{"layout", "auto"}},
                                                 {{"pageSize", "2MiB"}}}) {
    EXPECT_EQ(shared("102", options), pool);
  }
  EXPECT_EQ(sharedPool({{{"device", "102"}}, {{"VRAMPOOL_LIMIT", "1GiB"}}}), pool);
}

TEST(SharedPools, AConflictNamesBothValues) {
  sharedPool({onSimulated({{"device", "103"}}), {{"VRAMPOOL_LIMIT", "64MiB"}}});
  EXPECT_TRUE(refuses(
      [] {
        shared("103", {{"limit", "1GiB"}});
      },
      {"limit to 1GiB", "64MiB (from VRAMPOOL_LIMIT)"}));
  EXPECT_TRUE(refuses([] { shared("103", {{"debug", "true"}}); }, {"false (the default)"}));
}

TEST(SharedPools, AFailedOpeningCanBeTriedAgain) {
  EXPECT_THROW(shared("104", {{"reserve", "81GiB"}}), OutOfMemory);
  EXPECT_EQ(shared("104", {{"reserve", "32MiB"}})->settings().reserve.bytes, 32 * kMiB);
}

TEST(SharedPools, TheProcessEnvironmentKeepsEqualsSignsInValues) {
  setenv("SHARED_POOLS_TEST", "a=b", 1);
  const Pairs pairs = processEnvironment();
  unsetenv("SHARED_POOLS_TEST");
  EXPECT_EQ(std::count(pairs.begin(), pairs.end(), Pairs::value_type("SHARED_POOLS_TEST", "a=b")),
            1);
}

}  // namespace
}  // namespace vrampool::settings_support
