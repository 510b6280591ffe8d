#include "device/device.h"

#include <new>

#include "base/error.h"
#include "device/capture_guard.h"

namespace vrampool {

bool Device::fence() {
  if (fencesAreHarmless()) return synchronize(), true;
  if (fencesForbidden_) return false;
  const CapturePause pause(info().ordinal);
  if (pause.held()) synchronize();
  return pause.held();
}

bool Device::drain() noexcept {
  for (int attempt = 0; attempt < 2; attempt++) {
    try {
      return fence();
    } catch (const std::exception&) {
      continue;
    }
  }
  return true;
}

std::string Device::fault() const {
  const std::lock_guard<std::mutex> lock(faultMutex_);
  return faulted() && fault_.empty() ? "an unrecorded device error" : fault_;
}

void Device::requireHealthy() const {
  if (!faulted()) return;
  throw Error(ErrorCode::Driver, "The device failed earlier, and the process must restart. " +
                                     ("First cause: " + fault()));
}

void Device::recordFault(const char* cause) noexcept {
  const std::lock_guard<std::mutex> lock(faultMutex_);
  if (faulted_.exchange(true)) return;
  try {
    fault_ = cause;
  } catch (const std::bad_alloc&) {
    fault_.clear();
  }
}

}  // namespace vrampool
