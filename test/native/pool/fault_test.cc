// Fails each driver call and each host allocation of a scenario in turn.
#include <map>
#include <optional>

#include "model/model.h"
#include "native/pool/host_allocations.h"
#include "native/pool/pool_support.h"

namespace vrampool::test {
namespace {

/// Grows, stitches, copies, spills, draws on a budget, trims and closes. Any step may fail, and the
/// rest go on.
class Scenario {
 public:
  explicit Scenario(const PoolConfig& config) : config_(config) {}

  void run() {
    attempt([&] { pool_.emplace(openCudaDevice(0), config_); });
    if (!pool_) return;
    Pool& pool = *pool_;
    const LockWatch watch(pool);
    attempt([&] { pool.reserve(6 * kMiB); });
    attempt([&] { side_ = pool.createStream(); });
    for (int name = 0; name < 7; name++)
      add(name, 4 * kMiB, name % 3 == 0 ? side_ : kDefaultStream);
    add(10, 1000);
    add(11, 100 * kKiB, side_);
    if (has(4)) attempt([&] { pool.usedOn(live_.at(4).handle, side_); });
    for (const int name : {0, 2, 4, 6}) drop(name);
    add(20, 10 * kMiB);
    spill(20);
    drop(20);
    drawOnABudget();
    add(21, 14 * kMiB, side_);
    if (has(21) && has(1)) copy(21, 1);
    add(22, 30 * kMiB);
    drop(21);
    drop(3);
    attempt([&] { pool.synchronizeStream(side_); });
    attempt([&] { pool.trim(); });
    attempt([&] { pool.closeStream(side_); });
    add(23, 12 * kMiB);
    attempt([&] { EXPECT_LE(pool.stats().reservedBytes, config_.limit); });
    verify();
    if (has(23)) attempt([&] { fill(pool, live_.at(23), 0); });
    watchingHostAllocations([&] { pool.close(); });
  }

 private:
  template <class Step>
  bool attempt(const Step& step) {
    bool done = false;
    try {
      watchingHostAllocations(step);
      done = true;
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == ErrorCode::Driver || error.code() == ErrorCode::OutOfMemory)
          << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_GE(hostAllocations().count, hostAllocations().failAt);
    }
    if (pool_) pool_->validate();
    return done;
  }

  [[nodiscard]] bool has(int name) const { return live_.count(name) == 1; }

  void add(int name, Size bytes, StreamId stream = kDefaultStream, BudgetId budget = kNoBudget) {
    Allocation buffer;
    if (!attempt([&] {
          buffer = pool_->alloc({bytes, stream, pool_->tag("scenario"), kNoOwner, budget});
        }))
      return;
    live_[name] = buffer;
    if (attempt([&] { fill(*pool_, buffer, name); })) values_[name] = name;
  }

  void drop(int name) {
    if (!has(name) || !attempt([&] { pool_->free(live_.at(name).handle); })) return;
    live_.erase(name);
    values_.erase(name);
  }

  /// With pages it is stitched. Two streams share it, and one buffer outlives it.
  void drawOnABudget() {
    BudgetId budget = kNoBudget;
    BudgetId inner = kNoBudget;
    attempt([&] { budget = pool_->tryOpenBudget({12 * kMiB}); });
    attempt([&] { inner = pool_->tryOpenBudget({7 * kMiB, kNoTag, kNoOwner, budget}); });
    add(30, 3 * kMiB, side_, budget);
    add(31, 3 * kMiB, kDefaultStream, inner);
    if (has(30)) attempt([&] { pool_->usedOn(live_.at(30).handle, kDefaultStream); });
    drop(30);
    add(32, kMiB, kDefaultStream, inner);
    add(33, 5 * kMiB, side_, budget);
    drop(32);
    drop(33);
    attempt([&] { pool_->releaseBudget(budget); });
    attempt([&] { pool_->releaseBudget(inner); });
    verify();
    drop(31);
  }

  void copy(int to, int from) {
    values_.erase(to);
    attempt([&] {
      copyBuffer(InFlightUse(*pool_, live_.at(to).handle), 0,
                 InFlightUse(*pool_, live_.at(from).handle), 0, kMiB);
    });
  }

  /// Out to pinned memory and back.
  void spill(int name) {
    void* pinned = nullptr;
    if (!has(name) || !attempt([&] { pinned = pool_->device()->allocPinned(kKiB); })) return;
    if (pinned == nullptr) return;
    attempt([&] {
      const InFlightUse inFlight(*pool_, live_.at(name).handle);
      readBuffer(inFlight, 0, pinned, kKiB);
      writeBuffer(inFlight, 0, pinned, kKiB);
    });
    verify();
    pool_->device()->freePinned(pinned, kKiB);
  }

  void verify() {
    for (const auto& entry : values_) {
      bool intact = true;
      attempt([&] { intact = holds(*pool_, live_.at(entry.first), entry.second); });
      EXPECT_TRUE(intact) << "buffer " << entry.first;
    }
  }

  PoolConfig config_;
  std::optional<Pool> pool_;
  StreamId side_ = kDefaultStream;
  std::map<int, Allocation> live_;
  std::map<int, std::uint8_t> values_;
};

class Faults : public StandinTestWithParam<Layout> {
 protected:
  /// Repeats the scenario with `arm(n)` until `fired()` says that there was no nth. Returns n.
  template <class Arm, class Fired>
  static std::uint64_t sweep(bool debug, const Arm& arm, const Fired& fired) {
    PoolConfig config = limitOf(32, GetParam());
    config.debug = debug;
    for (std::uint64_t n = 1;; n++) {
      SCOPED_TRACE("failing number " + std::to_string(n));
      standin::reset();
      arm(n);
      Scenario(config).run();
      expectCleanDriver();
      if (!fired(n) || HasFailure()) return n;
    }
  }

  static std::uint64_t sweepDriver(int code, bool debug = false) {
    return sweep(
        debug, [&](std::uint64_t n) { standin::fail("*", n, code); },
        [](std::uint64_t) { return standin::counts().injected > 0; });
  }
};

TEST_P(Faults, AnyDriverCallMayRunOutOfMemory) { EXPECT_GT(sweepDriver(2), 200); }
TEST_P(Faults, AnyDriverCallMayFail) { EXPECT_GT(sweepDriver(999), 200); }
TEST_P(Faults, LongSweepAnyDriverCallMayFailInDebugMode) { EXPECT_GT(sweepDriver(999, true), 200); }
TEST_P(Faults, LongSweepAnyDriverCallMayFaultTheDevice) { EXPECT_GT(sweepDriver(700), 200); }

TEST_P(Faults, AnyHostAllocationMayFail) {
  const auto arm = [](std::uint64_t n) { hostAllocations() = {0, n}; };
  EXPECT_GT(sweep(false, arm, [](std::uint64_t n) { return hostAllocations().count >= n; }), 50);
  arm(0);
}

TEST_P(Faults, AfterAStickyErrorCallsFailFastAndNameIt) {
  Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
  pool.reserve(64 * kMiB);
  const Allocation buffer = take(pool, 4);
  standin::faultDevice(700);
  EXPECT_TRUE(throwsError([&] { holds(pool, buffer, 0); }, ErrorCode::Driver, "700"));
  const std::uint64_t calls = standin::calls();
  EXPECT_TRUE(throwsError([&] { take(pool, 4); }, ErrorCode::Driver, "700"));
  EXPECT_TRUE(throwsError([&] { pool.createStream(); }, ErrorCode::Driver, "700"));
  EXPECT_NE(pool.stats().fault.find("700"), std::string::npos);
  EXPECT_TRUE(pool.free(buffer.handle));
  EXPECT_EQ(standin::calls(), calls);
}

TEST_P(Faults, ACacheHitAllocatesNothingOnTheHost) {
  Pool pool(openCudaDevice(0), limitOf(64, GetParam()));
  const auto pass = [&] {
    const Allocation kept = take(pool, 10);
    for (const Size bytes : {Size{0}, Size{100}, 50 * kKiB, 20 * kMiB}) {
      pool.free(pool.alloc({bytes}).handle);
    }
    pool.free(kept.handle);
  };
  pass();
  hostAllocations() = {};
  watchingHostAllocations(pass);
  EXPECT_EQ(hostAllocations().count, 0);
}

INSTANTIATE_TEST_SUITE_P(BothLayouts, Faults, testing::Values(Layout::Auto, Layout::Segments));

TEST_F(StandinTest, FallsBackToSegmentsWhenVirtualMemoryFails) {
  for (const char* setting : {"virtualMemory=0", "fail=cuMemSetAccess:1:801:forever",
                              "fail=cuMemAddressReserve:1:2:forever", "addressLimit=64MiB"}) {
    standin::reset(setting);
    int warnings = 0;
    {
      Pool pool(openCudaDevice(0), limitOf(1024, Layout::Auto),
                [&](const std::string&) { warnings++; });
      EXPECT_EQ(pool.config().layout, Layout::Segments) << setting;
      EXPECT_TRUE(pool.tryAlloc({8 * kMiB}));
      EXPECT_EQ(warnings, 1);
    }
    EXPECT_TRUE(throwsError([] { return Pool(openCudaDevice(0), limitOf(1024)).closed(); },
                            ErrorCode::Driver, "pages layout does not work"));
    expectCleanDriver();
  }
}

}  // namespace
}  // namespace vrampool::test
