#include <array>
#include <new>
#include <utility>

#include "device/cuda/gpu.h"

namespace vrampool::cuda {

DeviceInfo describeGpu(const Driver& driver, int ordinal) {
  DeviceInfo info;
  info.backend = Backend::Cuda;
  info.ordinal = ordinal;
  DeviceId id = 0;
  std::array<char, 256> name{};
  driver.require(driver.cuDriverGetVersion(&info.driverVersion));
  driver.require(driver.cuDeviceGet(&id, ordinal));
  driver.require(driver.cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, id));
  driver.require(driver.cuDeviceTotalMem(&info.totalBytes, id));
  driver.require(driver.cuDeviceGetAttribute(&info.computeMajor, kAttributeComputeMajor, id));
  driver.require(driver.cuDeviceGetAttribute(&info.computeMinor, kAttributeComputeMinor, id));
  info.name = name.data();
  return info;
}

Gpu::Gpu(const Driver& driver, DeviceInfo info) : driver_(driver), info_(std::move(info)) {
  driver_.require(driver_.cuDeviceGet(&id_, info_.ordinal));
}

Gpu::~Gpu() {
  if (context_.load() != nullptr) persist([&] { return driver_.cuDevicePrimaryCtxRelease(id_); });
}

Status Gpu::retainContext() noexcept {
  if (context_.load() != nullptr) return {};
  const std::lock_guard<std::mutex> lock(retainMutex_);
  if (context_.load() != nullptr) return {};
  Context context = nullptr;
  const Status status = driver_.cuDevicePrimaryCtxRetain(&context, id_);
  if (status.ok()) context_ = context;
  return status;
}

Status Gpu::pushContext() noexcept {
  const Status status = retainContext();
  return status.ok() ? driver_.cuCtxPushCurrent(context_) : status;
}

void Gpu::popContext() noexcept {
  Context popped = nullptr;
  const Status status = persist([&] { return driver_.cuCtxPopCurrent(&popped); });
  if (!status.ok()) recordFailure(status);
}

void Gpu::recordFailure(Status status) noexcept {
  if (faulted()) return;
  try {
    recordFault(driver_.describe(status).c_str());
  } catch (const std::bad_alloc&) {
    recordFault(status.call);
  }
}

}  // namespace vrampool::cuda
