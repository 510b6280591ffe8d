// One GPU, used through its primary context.
#pragma once

#include <memory>
#include <string>

#include "device/cuda/driver.h"
#include "device/device.h"

namespace vrampool::cuda {

/// Neither creates a context.
DeviceInfo describeGpu(const Driver& driver, int ordinal);
/// An integrated GPU reads its free memory under `root`, as host::Ram does.
std::shared_ptr<Device> openGpu(const Driver& driver, int ordinal, const std::string& root = "",
                                const WarningSink& warn = {});

}  // namespace vrampool::cuda
