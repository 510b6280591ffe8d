// What happens while a sleep or a wake is inside the driver, or waits.
#include <atomic>
#include <future>

#include "native/models/sleeper.h"
#include "native/support/forwarding_device.h"
#include "native/trace/trace_folder.h"

namespace vrampool::test {
namespace {

using trace::eventually;

/// Runs a hook before the calls that sleeps, wakes and loads make without the pool's lock.
class HookedDevice : public ForwardingDevice {
  using Base = ForwardingDevice;

 public:
  HookedDevice() : Base(openCudaDevice(0)) {}

  std::optional<Address> reserveAddresses(Size bytes) override {
    return hook("reserve"), Base::reserveAddresses(bytes);
  }
  bool mapPages(Address at, const PageHandle* pages, std::size_t count, Size size) override {
    return hook("map"), Base::mapPages(at, pages, count, size);
  }
  void unmapPages(Address at, std::size_t count, Size size) noexcept override {
    hook("unmap"), Base::unmapPages(at, count, size);
  }
  StreamHandle createStream() override { return hook("stream"), Base::createStream(); }
  void synchronize() override { hook("fence"), Base::synchronize(); }
  void* allocPinned(Size bytes) override { return hook("pin"), Base::allocPinned(bytes); }
  void copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) override {
    hook("restore"), Base::copyToDevice(to, from, bytes, stream);
  }
  void copyToHost(void* to, Address from, Size bytes, StreamHandle stream) override {
    hook("save"), Base::copyToHost(to, from, bytes, stream);
  }

  std::function<void(const std::string&)> hook = [](const std::string&) {};
};

template <class Work>
auto onAThread(const Work& work) {
  return std::async(std::launch::async, work);
}

class GrowthCounter : public Listener {
 public:
  void onGrow(Size grown, Size /*reservedBytes*/) noexcept override { bytes += grown; }
  std::atomic<Size> bytes{0};
};

class SleepRaces : public StandinTest {
 protected:
  /// With room for one model, the wake of `coming` runs while `going` is between two of its parts.
  void swapModels(bool deviceIsTheBound) {
    standin::configure("capacity=1GiB");
    const auto device = std::make_shared<HookedDevice>();
    Pool pool(device, sleepingIn(kGiB));
    const LockWatch watch(pool);
    Sleeper coming(pool, "coming");
    Sleeper going(pool, "going");
    coming.load();
    coming.sleep();
    going.load();
    going.sleep();
    ASSERT_TRUE(going.wake());
    pool.trim();
    const Size held = pool.stats().reservedBytes;
    ASSERT_EQ(held, coming.absent());
    if (deviceIsTheBound) {
      ASSERT_TRUE(standin::setNeighbourBytes(kGiB - held));
    } else {
      pool.setLimit(held);
    }

    GrowthCounter growth;
    pool.addListener(&growth);
    const std::uint64_t created = standin::calls("cuMemCreate");
    device->hook = [&](const std::string& call) {
      if (call != "save" || going.absent() == 0) return;
      EXPECT_TRUE(eventually([&] { return coming.present() > 0; }));
    };
    ASSERT_TRUE(Models(pool).beginEviction(going.id()));
    auto waking = onAThread([&] { return coming.wake(); });
    going.sleepAsAnnounced();
    EXPECT_TRUE(waking.get());
    pool.removeListener(&growth);
    EXPECT_TRUE(coming.intact());
    if (!deviceIsTheBound) {
      EXPECT_EQ(standin::calls("cuMemCreate"), created);
      EXPECT_EQ(growth.bytes, 0);
    }

    device->hook = [](const std::string&) {};
    coming.sleep();
    ASSERT_TRUE(going.wake());
    EXPECT_TRUE(going.intact());
    pool.validate();
  }
};

TEST_F(SleepRaces, AWakeTakesPagesAsASleepGivesThemUp) { swapModels(false); }
TEST_F(SleepRaces, ItDoesSoWhenTheDeviceIsTheBound) { swapModels(true); }

TEST_F(SleepRaces, ThePoolMayCloseDuringAnyCall) {
  int n = 0;
  for (bool closed = true; closed && !HasFailure();) {
    SCOPED_TRACE("closing in call " + std::to_string(++n));
    const std::ptrdiff_t descriptors = openDescriptors();
    {
      const auto device = std::make_shared<HookedDevice>();
      Pool pool(device, sleepingIn(2 * kMiB));
      Sleeper model(pool, "model");
      model.load();
      std::future<std::string> closing;
      std::atomic<int> calls{0};
      device->hook = [&](const std::string&) {
        if (++calls != n) return;
        closing = onAThread([&] { return pool.close(), standin::leaks(); });
        EXPECT_TRUE(eventually([&] { return pool.closed(); }));
      };
      const auto both = [&] { model.sleep(), model.wake(); };
      const testing::AssertionResult ended = throwsError(both, ErrorCode::Closed);
      closed = closing.valid();
      EXPECT_EQ(static_cast<bool>(ended), closed) << ended.message();
      if (closed) {
        EXPECT_EQ(closing.get(), "1 retains");
      }
      calls = n;
      pool.close();
    }
    EXPECT_EQ(openDescriptors(), descriptors);
    expectCleanDriver();
  }
  EXPECT_GT(n, 15);
}

TEST_F(SleepRaces, ClosingThePoolEndsAWakeThatWaitsForAnEviction) {
  Pool pool(openCudaDevice(0), sleepingIn(kGiB));
  Sleeper coming(pool, "coming");
  Sleeper going(pool, "going");
  coming.load();
  coming.sleep();
  going.load();
  coming.crowdOut();
  ASSERT_TRUE(Models(pool).beginEviction(going.id()));
  auto waking = onAThread([&] { return throwsError([&] { coming.wake(); }, ErrorCode::Closed); });
  EXPECT_EQ(waking.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  pool.close();
  EXPECT_TRUE(waking.get());
  EXPECT_TRUE(throwsError([&] { going.sleepAsAnnounced(); }, ErrorCode::Closed));
}

TEST_F(SleepRaces, AModelIsAsleepBeforeAnyOfItsPagesLeaves) {
  const auto device = std::make_shared<HookedDevice>();
  Pool pool(device, sleepingIn(kGiB));
  Sleeper model(pool, "model");
  model.load();
  int callsWhileLeaving = 0;
  device->hook = [&](const std::string&) {
    const ModelStats stats = pool.stats().models.at(0);
    EXPECT_TRUE(stats.savedBytes == 0 || stats.state == ModelState::Asleep);
    callsWhileLeaving += stats.savedBytes > 0 ? 1 : 0;
  };
  model.sleep();
  device->hook = [](const std::string&) {};
  EXPECT_GT(callsWhileLeaving, 0);
}

TEST_F(SleepRaces, BuffersAreFreedAndThePoolIsTrimmedDuringAnyCall) {
  int n = 0;
  for (bool freed = true; std::exchange(freed, false) && !HasFailure();) {
    SCOPED_TRACE("freeing in call " + std::to_string(++n));
    const auto device = std::make_shared<HookedDevice>();
    Pool pool(device, sleepingIn(2 * kMiB));
    Sleeper model(pool, "model");
    model.load();
    std::future<Size> trimming;
    std::atomic<int> calls{0};
    device->hook = [&](const std::string&) {
      if (++calls != n) return;
      freed = true;
      model.free(2);
      model.free(0);
      pool.validate();
      trimming = onAThread([&] { return pool.trim(); });
    };
    model.sleep();
    EXPECT_TRUE(model.wake());
    if (freed) trimming.get();
    calls = n;
    EXPECT_TRUE(model.intact());
    model.freeAll();
    model.close();
    expectAllReturned(pool);
    pool.close();
  }
  EXPECT_GT(n, 15);
}

TEST_F(SleepRaces, TwoThreadsMayGiveAModelItsArenaAtOnce) {
  bool first = true;
  const auto device = std::make_shared<HookedDevice>();
  Pool pool(device, sleepingIn(kGiB));
  const LockWatch watch(pool);
  Sleeper model(pool, "model");
  const Request request = Sleeper::requestFor(4 * kMiB, model.open(BudgetKind::Load, 0));
  device->hook = [&](const std::string&) {
    if (std::exchange(first, false)) onAThread([&] { return pool.alloc(request); }).get();
  };
  pool.alloc(request);
  EXPECT_EQ(model.present(), 8 * kMiB);
  EXPECT_EQ(standin::counts().reservations, 2);
}

}  // namespace
}  // namespace vrampool::test
