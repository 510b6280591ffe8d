// NVIDIA GPUs, through a driver library that is loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.h"

namespace vrampool {

struct CudaSurvey {
  std::vector<DeviceInfo> devices;
  /// Why there are none, as a clause without a full stop: no driver, the toolkit's stub, or no GPU.
  std::string absence;
};

/// Creates no context. Throws Error(Driver) if a driver is present but broken.
CudaSurvey surveyCuda();

/// Creates no context either. Throws Error(Config) for an ordinal that is not there, and
/// Error(Driver) without CUDA. `warn` is told of each other GPU that cannot be given access to
/// pages.
std::shared_ptr<Device> openCudaDevice(int ordinal, const WarningSink& warn = {});

}  // namespace vrampool
