// Opens each kind of device, for suites that run on all of them.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "device/cuda_device.h"
#include "device/host_device.h"
#include "device/simulated_device.h"

namespace vrampool::test {

/// "cuda", "host" or "simulated".
inline std::shared_ptr<Device> openDevice(const std::string& name) {
  if (name == "cuda") return openCudaDevice(0);
  if (name == "host") return openHostDevice();
  if (name == "simulated") return openSimulatedDevice();
  throw std::invalid_argument("There is no device named " + name);
}

}  // namespace vrampool::test
