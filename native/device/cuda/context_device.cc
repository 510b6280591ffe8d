#include "device/cuda/context_device.h"

#include <new>

#include "base/scope_exit.h"

namespace vrampool::cuda {

ContextDevice::ContextDevice(const Driver& driver, const DeviceInfo& info)
    : Device(info), driver_(driver) {
  driver_.require(driver_.cuDeviceGet(&id_, info.ordinal));
}

ContextDevice::~ContextDevice() {
  if (context_.load() != nullptr) persist([&] { return driver_.cuDevicePrimaryCtxRelease(id_); });
}

void ContextDevice::withContext(const std::function<void()>& work) {
  requireHealthy();
  driver_.require(pushContext());
  const ScopeExit pop([this] { popContext(); });
  work();
}

Status ContextDevice::retainContext() noexcept {
  if (context_.load() != nullptr) return {};
  const std::lock_guard<std::mutex> lock(retainMutex_);
  if (context_.load() != nullptr) return {};
  Context context = nullptr;
  const Status status = driver_.cuDevicePrimaryCtxRetain(&context, id_);
  if (status.ok()) context_ = context;
  return status;
}

Status ContextDevice::pushContext() noexcept {
  const Status status = retainContext();
  return status.ok() ? driver_.cuCtxPushCurrent(context_) : status;
}

void ContextDevice::popContext() noexcept {
  Context popped = nullptr;
  const Status status = persist([&] { return driver_.cuCtxPopCurrent(&popped); });
  if (!status.ok()) recordFailure(status);
}

void ContextDevice::recordFailure(Status status) noexcept {
  if (faulted()) return;
  try {
    recordFault(driver_.describe(status).c_str());
  } catch (const std::bad_alloc&) {
    recordFault(status.call);
  }
}

}  // namespace vrampool::cuda
