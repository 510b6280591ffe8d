// Fails each driver call, host allocation and file operation of sleeps and wakes in turn.
#include "native/models/sleeper.h"
#include "native/pool/host_allocations.h"
#include "native/support/file_faults.h"

namespace vrampool::test {
namespace {

/// Any step may fail, and the rest go on. Afterwards the model must wake with all of its bytes.
class Scenario {
 public:
  explicit Scenario(Size sleepLimit) : pool_(openCudaDevice(0), sleepingIn(sleepLimit)) {
    model_.load();
    pool_.trim();
    pool_.setLimit(pool_.stats().reservedBytes + 10 * kMiB);
  }

  void run() {
    attempt([&] { model_.sleep(1); });
    attempt([&] { model_.wake(); });
    if (!model_.asleep()) model_.changeByte(3, 5);
    attempt([&] { model_.sleep(1); });
    attempt([&] { model_.sleep(); });
    loadOther();
    model_.free(1);
    Allocation crowd;
    attempt([&] { crowd = model_.crowdOut(); });
    attempt([&] { model_.wake(); });
    halfWoken_ = model_.halfAwake();
    attempt([&] { model_.sleep(); });
    if (crowd) attempt([&] { pool_.free(crowd.handle); });
    attempt([&] { model_.wake(); });
    attempt([&] { Models(pool_).releaseSurplus(); });
    if (weights_) attempt([&] { pool_.free(weights_.handle); });
    attempt([&] { other_.close(); });
  }

  void verify() {
    if (standin::counts().faults > 0) {
      EXPECT_TRUE(throwsError([&] { model_.sleep(); }, ErrorCode::Driver, "700"));
      return model_.freeAll();
    }
    ASSERT_TRUE(model_.wake());
    EXPECT_TRUE(model_.intact());
    model_.freeAll();
    model_.close();
    expectAllReturned(pool_);
  }

  [[nodiscard]] bool halfWoken() const { return halfWoken_; }

 private:
  template <class Step>
  void attempt(const Step& step) {
    try {
      watchingHostAllocations(step);
    } catch (const Error& error) {
      const ErrorCode code = error.code();
      EXPECT_TRUE(code == ErrorCode::Driver || code == ErrorCode::OutOfMemory ||
                  (code == ErrorCode::Storage && says(error, "VRAMPOOL_SLEEP_DIR")))
          << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_GE(hostAllocations().count, hostAllocations().failAt);
    }
    pool_.validate();
  }

  /// Into the pages that the sleep has given up.
  void loadOther() {
    BudgetId budget = kNoBudget;
    attempt([&] { budget = other_.open(BudgetKind::Load, 0); });
    attempt([&] { weights_ = pool_.alloc(Sleeper::requestFor(7 * kMiB, budget)); });
    if (weights_) attempt([&] { fill(pool_, weights_, 0xee); });
    attempt([&] { pool_.releaseBudget(budget); });
  }

  Pool pool_;
  LockWatch watch_{pool_};
  Sleeper model_{pool_, "model"};
  Sleeper other_{pool_, "other"};
  Allocation weights_;
  bool halfWoken_ = false;
};

class SleepFaults : public StandinTestWithParam<Size> {
 protected:
  /// Repeats the scenario with `arm(n)` until `disarm(n)` says that there was no nth. Returns n.
  template <class Arm, class Disarm>
  static std::uint64_t sweep(const Arm& arm, const Disarm& disarm) {
    const std::ptrdiff_t descriptors = openDescriptors();
    for (std::uint64_t n = 1;; n++) {
      SCOPED_TRACE("failing number " + std::to_string(n));
      standin::reset();
      std::optional<Scenario> scenario(GetParam());
      arm(n);
      scenario->run();
      const bool fired = disarm(n);
      EXPECT_TRUE(fired || scenario->halfWoken());
      scenario->verify();
      scenario.reset();
      expectCleanDriver();
      EXPECT_EQ(openDescriptors(), descriptors);
      if (!fired || HasFailure()) return n;
    }
  }

  static std::uint64_t sweepDriver(int code) {
    return sweep([&](std::uint64_t n) { standin::fail("*", n, code); },
                 [](std::uint64_t) {
                   standin::clearFailures();
                   return standin::counts().injected > 0;
                 });
  }
};

TEST_P(SleepFaults, LongSweepAnyDriverCallMayRunOutOfMemory) { EXPECT_GT(sweepDriver(2), 100); }
TEST_P(SleepFaults, AnyDriverCallMayFail) { EXPECT_GT(sweepDriver(999), 100); }
TEST_P(SleepFaults, LongSweepAnyDriverCallMayFaultTheDevice) { EXPECT_GT(sweepDriver(700), 100); }

TEST_P(SleepFaults, AnyHostAllocationMayFail) {
  EXPECT_GT(sweep(
                [](std::uint64_t n) {
                  hostAllocations() = {0, n};
                },
                [](std::uint64_t n) { return std::exchange(hostAllocations(), {}).count >= n; }),
            100);
}

TEST_P(SleepFaults, AnyFileOperationMayFail) {
  const auto arm = [](std::uint64_t n) { fileFaults() = {0, n, ENOSPC, 256 * kKiB}; };
  const std::uint64_t last =
      sweep(arm, [](std::uint64_t n) { return std::exchange(fileFaults(), {}).count >= n; });
  EXPECT_TRUE(GetParam() == kGiB ? last == 1 : last > 8) << last;
}

INSTANTIATE_TEST_SUITE_P(InBothPlaces, SleepFaults, testing::Values(2 * kMiB));
INSTANTIATE_TEST_SUITE_P(LongSweep, SleepFaults, testing::Values(Size{0}, kGiB));

}  // namespace
}  // namespace vrampool::test
