// cuDNN's graph interface, as far as a forward convolution needs it. Executing a plan fills the
// output that the plan was built for with that output's batch size, so a stale plan shows.
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "cudart/common.h"

namespace vrampool::cuda {
namespace {

// Of cudnnBackendAttributeName_t.
constexpr int kKnobChoices = 302;
constexpr int kConvolutionOutput = 705;
constexpr int kTensorDimensions = 902;
constexpr int kTensorId = 906;
constexpr int kPackIds = 1000;
constexpr int kPackAddresses = 1001;

// Of cudnnBackendAttributeType_t.
constexpr int kTypeInt64 = 3;
constexpr int kTypeDescriptor = 15;
constexpr int kTypeInt32 = 23;

struct Tensor {
  std::int64_t id = 0;
  std::vector<std::int64_t> dimensions;
};

struct Descriptor {
  Tensor tensor;
  /// It passes from a convolution to its graph, engine, configuration and plan.
  std::optional<Tensor> output;
  std::vector<std::int64_t> ids, addresses;
};

struct Cudnn {
  Stream stream = nullptr;
};

}  // namespace

CUDART_EXPORT std::size_t cudnnGetVersion() { return 91000; }
CUDART_EXPORT std::size_t cudnnGetCudartVersion() { return 12090; }
CUDART_EXPORT const char* cudnnGetErrorString() { return "an error of the stand-in cuDNN"; }
CUDART_EXPORT void cudnnGetLastErrorString(char* text) { *text = '\0'; }

CUDART_EXPORT Result cudnnCreate(Cudnn** cudnn) {
  *cudnn = new Cudnn;
  return kSuccess;
}

/// The genuine one waits for the device too.
CUDART_EXPORT Result cudnnDestroy(Cudnn* cudnn) {
  delete cudnn;
  return inContext(cuCtxSynchronize);
}

CUDART_EXPORT Result cudnnSetStream(Cudnn* cudnn, Stream stream) {
  cudnn->stream = stream;
  return kSuccess;
}

CUDART_EXPORT Result cudnnGetStream(const Cudnn* cudnn, Stream* stream) {
  *stream = cudnn->stream;
  return kSuccess;
}

CUDART_EXPORT Result cudnnBackendCreateDescriptor(int, Descriptor** descriptor) {
  *descriptor = new Descriptor;
  return kSuccess;
}

CUDART_EXPORT Result cudnnBackendFinalize() { return kSuccess; }

CUDART_EXPORT Result cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  delete descriptor;
  return kSuccess;
}

CUDART_EXPORT Result cudnnBackendSetAttribute(Descriptor* descriptor, int name, int type,
                                              std::int64_t count, const void* values) {
  const auto* const numbers = static_cast<const std::int64_t*>(values);
  const auto* const others = static_cast<const Descriptor* const*>(values);
  if (name == kTensorId) descriptor->tensor.id = *numbers;
  if (name == kTensorDimensions) descriptor->tensor.dimensions.assign(numbers, numbers + count);
  if (name == kPackIds) descriptor->ids.assign(numbers, numbers + count);
  if (name == kPackAddresses) descriptor->addresses.assign(numbers, numbers + count);
  if (name == kConvolutionOutput) descriptor->output = others[0]->tensor;
  for (std::int64_t i = 0; type == kTypeDescriptor && i < count; ++i) {
    if (others[i]->output) descriptor->output = others[i]->output;
  }
  return kSuccess;
}

/// There is one engine, which has no knobs, no notes, no shared memory and no workspace.
CUDART_EXPORT Result cudnnBackendGetAttribute(const Descriptor* descriptor, int name, int type,
                                              std::int64_t room, std::int64_t* count,
                                              void* values) {
  const bool exists =
      type == kTypeInt64 || type == kTypeInt32 || (type == kTypeDescriptor && name != kKnobChoices);
  if (count != nullptr) *count = exists ? 1 : 0;
  if (!exists || room == 0 || values == nullptr) return kSuccess;
  if (type == kTypeInt64) {
    *static_cast<std::int64_t*>(values) = 0;
  } else if (type == kTypeInt32) {
    *static_cast<std::int32_t*>(values) = 0;
  } else {
    (*static_cast<Descriptor**>(values))->output = descriptor->output;
  }
  return kSuccess;
}

CUDART_EXPORT Result cudnnBackendExecute(const Cudnn* cudnn, const Descriptor* plan,
                                         const Descriptor* pack) {
  for (std::size_t i = 0; plan->output && i < pack->ids.size(); ++i) {
    if (pack->ids[i] != plan->output->id) continue;
    const std::vector<std::int64_t>& sizes = plan->output->dimensions;
    const auto batch = static_cast<float>(sizes.front());
    unsigned bits = 0;
    std::memcpy(&bits, &batch, sizeof bits);
    const std::size_t floats =
        std::accumulate(sizes.begin(), sizes.end(), std::size_t{1}, std::multiplies<>());
    return inContext(cuMemsetD32Async, pack->addresses[i], bits, floats, cudnn->stream);
  }
  return kSuccess;
}

}  // namespace vrampool::cuda
