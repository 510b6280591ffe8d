#include "device/cuda_device.h"

#include "base/error.h"
#include "device/cuda/gpu.h"

namespace vrampool {
namespace {

int countGpus(const cuda::Driver& driver) {
  int count = 0;
  driver.require(driver.cuDeviceGetCount(&count));
  return count;
}

}  // namespace

CudaSurvey surveyCuda() {
  const auto [driver, absence] = cuda::loadDriver();
  if (!driver) return {{}, absence};
  CudaSurvey survey;
  const int count = countGpus(*driver);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    survey.devices.push_back(cuda::describeGpu(*driver, ordinal));
  }
  if (count == 0) survey.absence = "the NVIDIA driver sees no GPU";
  return survey;
}

std::shared_ptr<Device> openCudaDevice(int ordinal, const WarningSink& warn) {
  const auto [driver, absence] = cuda::loadDriver();
  if (!driver) throw Error(ErrorCode::Driver, "CUDA is not available: " + absence + ".");
  const int count = countGpus(*driver);
  if (ordinal < 0 || ordinal >= count) {
    throw Error(ErrorCode::Config, "There is no CUDA device " + std::to_string(ordinal) +
                                       ": the driver sees " + std::to_string(count) +
                                       (count == 1 ? " GPU" : " GPUs") +
                                       ", numbered from 0 after CUDA_VISIBLE_DEVICES.");
  }
  return cuda::openGpu(*driver, ordinal, "", warn);
}

}  // namespace vrampool
