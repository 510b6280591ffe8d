// Keeps waits for a whole GPU away from code that may be capturing a graph on it.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#include "device/device.h"

namespace vrampool {

struct CaptureGate;

/// While one lives, no pool of this process fences its GPU. It does nothing on other devices.
/// It belongs to the thread that made it, and may end on any.
class CaptureGuard {
 public:
  /// Whether a capture can be open at a moment when the guard's own thread wants a fence.
  enum class OwnThread : std::uint8_t { MayCapture, MayFence };

  /// How long a fence waits for guards to end. It cannot tell whether they wait for its thread.
  static constexpr std::chrono::milliseconds kPatience{2000};

  /// Waits for a fence that is under way or waiting, so that overlapping guards cannot starve it.
  CaptureGuard(const DeviceInfo& device, OwnThread ownThread);
  CaptureGuard(const CaptureGuard&) = delete;
  CaptureGuard& operator=(const CaptureGuard&) = delete;
  ~CaptureGuard();

 private:
  friend class CapturePause;

  CaptureGate* gate_;
  const std::thread::id thread_ = std::this_thread::get_id();
  const OwnThread ownThread_;
};

/// While one is held, no guarded code of another thread runs on its GPU, so this thread may wait
/// for the whole device. The thread may take guards and further pauses meanwhile.
class CapturePause {
 public:
  /// Waits until every guard has ended, or its thread is waiting in a pause too. It is not held if
  /// that takes longer than `patience`, nor if this thread may be capturing.
  explicit CapturePause(int gpu, std::chrono::milliseconds patience = CaptureGuard::kPatience);
  CapturePause(const CapturePause&) = delete;
  CapturePause& operator=(const CapturePause&) = delete;
  ~CapturePause();

  [[nodiscard]] bool held() const { return held_; }

 private:
  CaptureGate& gate_;
  bool registered_ = false;  ///< A nested pause is not: it relies on the outer one.
  bool held_ = false;
};

}  // namespace vrampool
