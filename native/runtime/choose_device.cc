#include "runtime/choose_device.h"

#include <algorithm>

#include "device/cuda_device.h"
#include "device/host_device.h"
#include "device/simulated_device.h"
#include "runtime/warnings.h"

namespace vrampool {
namespace {

Backend detectBackend() {
  const CudaSurvey survey = surveyCuda();
  if (!survey.devices.empty()) return Backend::Cuda;
  warnOnce("Using host memory instead of a GPU: " + survey.absence +
           ". Set VRAMPOOL_BACKEND=host to silence this, or cuda to make it an error.");
  return Backend::Host;
}

Size simulatedBytes(const Settings& settings) {
  if (!settings.limit || settings.limit->share > 0) return kDefaultSimulatedBytes;
  return std::min(settings.limit->bytes, kMaxLimit);
}

}  // namespace

std::shared_ptr<Device> chooseDevice(const Settings& settings) {
  const Backend backend = settings.backend ? *settings.backend : detectBackend();
  if (backend == Backend::Cuda) return openCudaDevice(settings.device);
  if (backend == Backend::Host) return openHostDevice();
  return openSimulatedDevice(simulatedBytes(settings));
}

}  // namespace vrampool
