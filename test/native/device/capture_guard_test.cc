#include "device/capture_guard.h"

#include <atomic>
#include <future>
#include <optional>

#include "device/cuda_device.h"
#include "native/support/standin_test.h"

namespace vrampool::test {
namespace {

using OwnThread = CaptureGuard::OwnThread;

class Fences : public StandinTest {
 protected:
  template <class Work>
  static auto onThread(Work work) {
    return std::async(std::launch::async, work);
  }

  std::shared_ptr<Device> device = openCudaDevice(0);
};

TEST_F(Fences, AreRefusedWhenForbiddenOrWhenTheThreadMayBeCapturing) {
  {
    const CaptureGuard guard(device->info(), OwnThread::MayCapture);
    EXPECT_FALSE(openCudaDevice(0)->fence());
  }
  device->forbidFences();
  EXPECT_FALSE(device->fence());
  EXPECT_EQ(standin::calls("cuCtxSynchronize"), 0U);
  EXPECT_TRUE(openCudaDevice(0)->fence());
}

TEST_F(Fences, AreNotHeldUpByAnotherGpu) {
  standin::configure("devices=2");
  const CaptureGuard guard(device->info(), OwnThread::MayCapture);
  EXPECT_TRUE(openCudaDevice(1)->fence());
}

TEST_F(Fences, GetThroughBetweenCapturesThatKeepOverlapping) {
  std::atomic<bool> done{false};
  std::atomic<int> captures{0};
  const auto capture = [&] {
    const StreamHandle stream = standin::createStream();
    for (; !done; captures++) {
      const CaptureGuard guard(device->info(), OwnThread::MayCapture);
      const CaptureGuard nested(device->info(), OwnThread::MayCapture);
      standin::beginCapture(stream, standin::CaptureMode::Relaxed);
      std::this_thread::yield();
      EXPECT_TRUE(standin::endCapture(stream));
    }
    standin::destroyStream(stream);
  };
  const std::array threads{onThread(capture), onThread(capture), onThread(capture)};
  while (captures < 200) EXPECT_TRUE(device->fence());
  done = true;
}

TEST_F(Fences, ThatTwoGuardedThreadsBothWantAreBothMade) {
  std::atomic<int> inside{0};
  const auto call = [&] {
    const CaptureGuard guard(device->info(), OwnThread::MayFence);
    for (inside++; inside < 2;) std::this_thread::yield();
    return device->fence();
  };
  auto other = onThread(call);
  EXPECT_TRUE(call());
  EXPECT_TRUE(other.get());
}

TEST_F(Fences, LongSweepInsideAPauseLeaveOtherThreadsWaitingForItsEnd) {
  std::future<void> other;
  {
    const CapturePause pause(0);
    ASSERT_TRUE(pause.held());
    const CaptureGuard own(device->info(), OwnThread::MayFence);
    EXPECT_TRUE(device->fence());
    other = onThread([&] { const CaptureGuard guard(device->info(), OwnThread::MayCapture); });
    const auto longer = CaptureGuard::kPatience + std::chrono::milliseconds(100);
    EXPECT_EQ(other.wait_for(longer), std::future_status::timeout);
  }
  other.get();
}

TEST_F(Fences, LongSweepGiveUpOnAGuardThatWaitsForThem) {
  const CaptureGuard guard(device->info(), OwnThread::MayFence);
  EXPECT_FALSE(onThread([&] { return device->fence(); }).get());
  EXPECT_EQ(standin::calls("cuCtxSynchronize"), 0U);
}

}  // namespace
}  // namespace vrampool::test
