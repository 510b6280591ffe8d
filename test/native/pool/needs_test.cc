// What other threads can do while one is inside the driver.
#include <future>
#include <thread>

#include "model/model.h"
#include "native/pool/pool_support.h"
#include "native/support/forwarding_device.h"

namespace vrampool::test {
namespace {

/// Stops the next call that maps, unmaps, creates or frees, until it is told how that ends.
class StallingDevice : public ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  /// Starts `call` on another thread, and returns once that is inside the driver.
  template <class Call>
  auto stallIn(const Call& call) {
    armed_ = true;
    auto result = std::async(std::launch::async, call);
    stalled_.get_future().wait();
    return result;
  }
  void resume(bool succeeds = true) { resumed_.set_value(succeeds); }

  std::optional<Address> allocSegment(Size bytes) override {
    return pass() ? ForwardingDevice::allocSegment(bytes) : std::nullopt;
  }
  void freeSegment(Address address, Size bytes) noexcept override {
    pass();
    ForwardingDevice::freeSegment(address, bytes);
  }
  bool mapPages(Address address, const PageHandle* pages, std::size_t count, Size size) override {
    return pass() && ForwardingDevice::mapPages(address, pages, count, size);
  }
  void unmapPages(Address address, std::size_t count, Size size) noexcept override {
    pass();
    ForwardingDevice::unmapPages(address, count, size);
  }

 private:
  bool pass() {
    if (!armed_.exchange(false)) return true;
    stalled_.set_value();
    return resumed_.get_future().get();
  }

  std::atomic<bool> armed_{false};
  std::promise<void> stalled_;
  std::promise<bool> resumed_;
};

template <class Result>
bool stillWaits(const std::future<Result>& call) {
  return call.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
}

class Needs : public StandinTestWithParam<Layout> {
 protected:
  /// Everything that a server's other threads would do meanwhile.
  void useThePool() {
    for (const Size bytes : {Size{100}, 100 * kKiB, 6 * kMiB})
      pool.free(pool.alloc({bytes}).handle);
    EXPECT_LE(pool.stats().reservedBytes, pool.config().limit);
    EXPECT_FALSE(pool.memoryMap().regions.empty());
    pool.validate();
  }

  std::shared_ptr<StallingDevice> device = std::make_shared<StallingDevice>(openCudaDevice(0));
  Pool pool{device, limitOf(512, GetParam())};
};

TEST_P(Needs, OthersHitAndGrowWhileOneGrows) {
  pool.free(take(pool, 20).handle);
  auto growth = device->stallIn([&] { return take(pool, 400); });
  useThePool();
  device->resume();
  const Allocation grown = growth.get();
  fill(pool, grown, 1);
  EXPECT_TRUE(holds(pool, grown, 1));
  pool.validate();
}

TEST_P(Needs, OthersHitAndGrowWhileOneTrims) {
  pool.free(take(pool, 400).handle);
  auto trim = device->stallIn([&] { return pool.trim(); });
  useThePool();
  device->resume();
  EXPECT_GE(trim.get(), 400 * kMiB);
  pool.validate();
}

TEST_P(Needs, ARequestWaitsForMemoryThatIsOnItsWayOut) {
  pool.free(take(pool, 512).handle);
  auto trim = device->stallIn([&] { return pool.trim(); });
  auto request = std::async(std::launch::async, [&] { return pool.tryAlloc({512 * kMiB}); });
  EXPECT_TRUE(stillWaits(request));
  EXPECT_THROW(pool.tryAllocAll({{512 * kMiB}}, Blocking::Never), WouldBlock);
  device->resume();
  EXPECT_TRUE(request.get());
}

TEST_P(Needs, AGrowthThatFailsLeavesItsRoomToTheNext) {
  auto growth = device->stallIn([&] { return pool.tryAlloc({400 * kMiB}); });
  const Allocation behind = take(pool, 10);
  auto request = std::async(std::launch::async, [&] { return pool.tryAlloc({300 * kMiB}); });
  EXPECT_TRUE(stillWaits(request));
  device->resume(false);
  EXPECT_NE(static_cast<bool>(request.get()), static_cast<bool>(growth.get())) << "one fits";
  EXPECT_TRUE(pool.free(behind.handle));
  pool.validate();
}

TEST_P(Needs, ATagLimitHoldsAgainstAGrowthUnderWay) {
  const TagId tag = pool.tag("kv");
  pool.setTagLimit(tag, 100 * kMiB);
  auto growth = device->stallIn([&] { return pool.tryAlloc({60 * kMiB, kDefaultStream, tag}); });
  EXPECT_TRUE(pool.tryAlloc({60 * kMiB, kDefaultStream, tag}));
  device->resume();
  EXPECT_FALSE(growth.get());
}

TEST_P(Needs, AReserveThatFailsDoesNotUndoAnother) {
  auto failing = device->stallIn([&] { pool.reserve(400 * kMiB); });
  auto second = std::async(std::launch::async, [&] { pool.reserve(100 * kMiB); });
  EXPECT_TRUE(stillWaits(second));
  device->resume(false);
  EXPECT_THROW(failing.get(), OutOfMemory);
  second.get();
  EXPECT_EQ(pool.stats().reserveBytes, 100 * kMiB);
  EXPECT_EQ(pool.stats().reservedBytes, 100 * kMiB);
}

TEST_P(Needs, AReserveThatFailsStaysWithinALimitLoweredMeanwhile) {
  pool.reserve(100 * kMiB);
  auto failing = device->stallIn([&] { pool.reserve(400 * kMiB); });
  pool.setLimit(50 * kMiB);
  device->resume(false);
  EXPECT_THROW(failing.get(), OutOfMemory);
  EXPECT_EQ(pool.stats().reserveBytes, 50 * kMiB);
}

TEST_P(Needs, ClosingWaitsForTheDriverAndLeaksNothing) {
  auto growth = device->stallIn([&] { return take(pool, 400); });
  auto closing = std::async(std::launch::async, [&] { pool.close(); });
  while (!pool.closed()) std::this_thread::yield();
  EXPECT_TRUE(stillWaits(closing));
  device->resume();
  EXPECT_TRUE(throwsError([&] { growth.get(); }, ErrorCode::Closed));
  closing.get();
  EXPECT_EQ(standin::counts().usedBytes, 0);
}

TEST_P(Needs, ACallThatMayNotBlockTakesOnlyQuickGrowth) {
  EXPECT_THROW(pool.tryAllocAll({{100 * kMiB}, {100 * kMiB}}, Blocking::Never), WouldBlock);
  EXPECT_THROW(pool.tryOpenBudget({300 * kMiB}, Blocking::Never), WouldBlock);
  EXPECT_EQ(pool.stats().peakAllocatedBytes, 0);
  EXPECT_TRUE(pool.tryAllocAll({{100 * kMiB}}, Blocking::Never));
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, Needs, testing::Values(Layout::Pages, Layout::Segments));

class StitchNeeds : public Needs {};

TEST_P(StitchNeeds, OthersHitWhileOneStitchesAndStitchAfterIt) {
  checkerboard(pool, 8 * kMiB);
  auto first = device->stallIn([&] { return take(pool, 160); });
  useThePool();
  auto second = std::async(std::launch::async, [&] { return take(pool, 80); });
  EXPECT_TRUE(stillWaits(second));
  device->resume();
  const std::array buffers{first.get(), second.get()};
  for (std::uint8_t i = 0; i < 2; i++) fill(pool, buffers.at(i), i);
  for (std::uint8_t i = 0; i < 2; i++) EXPECT_TRUE(holds(pool, buffers.at(i), i));
  pool.validate();
}

INSTANTIATE_TEST_SUITE_P(Pages, StitchNeeds, testing::Values(Layout::Pages));

/// The misuse that is logged if `call` is made while its thread has a pool's lock.
std::vector<std::string> misuseUnderLock(const std::function<void(Device&)>& call) {
  struct Hook : Listener {
    void onGrow(Size /*bytes*/, Size /*reservedBytes*/) noexcept override { run(); }
    std::function<void()> run;
  } hook;
  Pool pool(openCudaDevice(0), limitOf(64));
  const LockWatch watch(pool);
  hook.run = [&, device = pool.device()] { call(*device); };
  pool.addListener(&hook);
  take(pool, 4);
  return standin::takeMisuse();
}

TEST_F(StandinTest, FlagsABlockingCallUnderThePoolsLock) {
  EXPECT_EQ(misuseUnderLock([](Device& device) { device.synchronize(); }).size(), 1);
}

TEST_F(StandinTest, AllowsABlockingCallWhileAnotherThreadHasTheLock) {
  const auto elsewhere = [](Device& device) { std::thread([&] { device.synchronize(); }).join(); };
  EXPECT_EQ(misuseUnderLock(elsewhere), std::vector<std::string>{});
}

}  // namespace
}  // namespace vrampool::test
