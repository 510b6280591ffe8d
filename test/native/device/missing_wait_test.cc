// The stand-in tells a correct pool from one whose stream wait has been taken out.
#include "device/cuda_device.h"
#include "native/support/forwarding_device.h"
#include "native/support/standin_test.h"
#include "pool/pool.h"

namespace vrampool::test {
namespace {

class DeviceThatNeverWaits final : public ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;
  void waitForEvent(StreamHandle /*stream*/, EventHandle /*event*/) override {}
};

class MissingWait : public StandinTestWithParam<Layout> {
 protected:
  /// One stream writes 1s to the whole pool and frees it. Another takes it and writes 2s.
  static int byteAfterChangingHands(const std::shared_ptr<Device>& device) {
    constexpr Size kBytes = 32 * kMiB;
    PoolConfig config;
    config.limit = kBytes;
    config.layout = GetParam();
    Pool pool(device, config);
    const StreamId first = pool.createStream();
    const StreamId second = pool.createStream();

    const Allocation old = pool.alloc({kBytes, first});
    standin::launchWrite(pool.streamHandle(first), old.address, kBytes, 1);
    standin::hold(pool.streamHandle(first));
    pool.free(old.handle);
    const Allocation reused = pool.alloc({kBytes, second});
    standin::launchWrite(pool.streamHandle(second), reused.address, kBytes, 2);

    pool.synchronizeStream(second);
    pool.synchronizeStream(first);
    return standin::peek(reused.address, 1)[0];
  }
};

TEST_P(MissingWait, TheRealPoolKeepsTheDataAndLogsNothing) {
  EXPECT_EQ(byteAfterChangingHands(openCudaDevice(0)), 2);
  EXPECT_TRUE(standin::misuse().empty());
}

TEST_P(MissingWait, WithoutItTheDataIsCorruptAndTheRaceIsLogged) {
  EXPECT_EQ(byteAfterChangingHands(std::make_shared<DeviceThatNeverWaits>(openCudaDevice(0))), 1);
  const auto log = standin::takeMisuse();
  ASSERT_EQ(log.size(), 1U);
  EXPECT_NE(log[0].find("race"), std::string::npos) << log[0];
}

INSTANTIATE_TEST_SUITE_P(In, MissingWait, testing::Values(Layout::Pages, Layout::Segments),
                         [](const auto& info) {
                           return info.param == Layout::Pages ? "pages" : "segments";
                         });

}  // namespace
}  // namespace vrampool::test
