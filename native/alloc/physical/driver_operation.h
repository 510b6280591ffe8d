// Work for the driver, which is never done under the pool's lock.
#pragma once

#include <exception>

#include "base/types.h"

namespace vrampool {

/// The constructor claims what the work needs, execute() calls the driver without the lock, and the
/// destructor, under the lock again, commits what was done and undoes the rest.
class DriverOperation {
 public:
  DriverOperation() = default;
  DriverOperation(const DriverOperation&) = delete;
  DriverOperation& operator=(const DriverOperation&) = delete;
  virtual ~DriverOperation() = default;

  /// Called once. False if the device had no room.
  virtual bool execute() = 0;
  /// Whether it keeps memory from other calls meanwhile, which must then wait before they give up.
  [[nodiscard]] virtual bool claimsMemory() const { return true; }
};

/// Whether a call may take as long as the device does. An event loop's may not.
enum class Blocking : std::uint8_t { Allowed, Never };

/// Thrown, with nothing taken, where a call with Blocking::Never would wait for queued work or for
/// another thread's driver calls, or would map more than kQuickMapping.
struct WouldBlock : std::exception {};
constexpr Size kQuickMapping = 128 * kMiB;

/// What one call may ask of the device.
struct Allowance {
  Size limit = 0;
  Size reserve = 0;
  Blocking blocking = Blocking::Allowed;
  Size mapped = 0;
  bool mayFence = true;  ///< Not during a capture, if forbidden, or once a fence was refused.

  void beforeWaiting() const {
    if (blocking == Blocking::Never) throw WouldBlock();
  }
  void beforeMapping(Size bytes) {
    if ((mapped += bytes) > kQuickMapping) beforeWaiting();
  }
};

}  // namespace vrampool
