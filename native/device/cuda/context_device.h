// A device whose driver calls run in a GPU's primary context, and what their failures mean.
#pragma once

#include <atomic>
#include <mutex>

#include "device/cuda/driver.h"
#include "device/device.h"

namespace vrampool::cuda {

class ContextDevice : public Device {
 public:
  /// The context is retained on first use, since it takes time and device memory.
  ContextDevice(const Driver& driver, const DeviceInfo& info);
  ~ContextDevice() override;

  void withContext(const std::function<void()>& work) override;

 protected:
  Status retainContext() noexcept;

  /// Runs `call`, which gives a Status, with our context current, and restores the caller's.
  template <class Call>
  Status inContext(Call call) noexcept {
    Status status = pushContext();
    if (status.ok()) {
      status = call();
      popContext();
    }
    if (isSticky(status.code)) {
      recordFailure(status);
      contextLost_ = true;
    }
    return status;
  }

  /// In a thread's default mode, most calls invalidate a graph capture that another has open.
  template <class Call>
  Status relaxed(Call call) noexcept {
    if (!driver_.cuThreadExchangeStreamCaptureMode) return call();
    int mode = kCaptureModeRelaxed;
    Status status = driver_.cuThreadExchangeStreamCaptureMode(&mode);
    if (!status.ok()) return status;
    status = call();
    const Status back = persist([&] { return driver_.cuThreadExchangeStreamCaptureMode(&mode); });
    if (!back.ok()) recordFailure(back);
    return status;
  }

  /// True on success and false for the code `no`. Throws for anything else.
  template <class Call>
  bool ask(Result no, Call call) {
    return askPlainly(no, [&] { return relaxed(call); });
  }

  /// The same for a call that is safe beside captures in any mode.
  template <class Call>
  bool askPlainly(Result no, Call call) {
    requireHealthy();
    const Status status = inContext(call);
    if (status.code == no && no != kSuccess) return false;
    driver_.require(status);
    return true;
  }

  template <class Call>
  void run(Call call) {
    ask(kSuccess, call);
  }

  /// A driver that is shutting down has taken everything back already.
  template <class Attempt>
  static Status persist(Attempt attempt) noexcept {
    Status status;
    for (int i = 0; i < kAttempts; ++i) {
      status = attempt();
      if (status.ok() || status.code == kDeinitialized) return {};
    }
    return status;
  }

  template <class Call>
  void giveBack(Call call) noexcept {
    const Status status = persist([&] { return inContext([&] { return relaxed(call); }); });
    if (!status.ok()) recordFailure(status);
  }

  /// Whoever waited goes on to reuse memory even if told of an error, so a wait is made on a
  /// faulted device too, and one that fails is made again before it is reported.
  template <class Call>
  void wait(Call call) {
    const auto attempt = [&] { return inContext([&] { return relaxed(call); }); };
    const Status status = attempt();
    if (!status.ok()) persist(attempt);
    requireHealthy();
    driver_.require(status);
  }

  Driver driver_;
  DeviceId id_ = 0;
  std::atomic<bool> contextLost_{false};

 private:
  static constexpr int kAttempts = 3;

  Status pushContext() noexcept;
  void popContext() noexcept;
  void recordFailure(Status status) noexcept;

  std::mutex retainMutex_;
  std::atomic<Context> context_{nullptr};
};

}  // namespace vrampool::cuda
