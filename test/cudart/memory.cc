// Memory, copies and fills.
#include <cstring>

#include "cudart/common.h"

namespace vrampool::cuda {
namespace {

/// The addresses say which kind of copy it is.
Result copy(DevicePointer to, DevicePointer from, std::size_t bytes, Stream stream) {
  if (isOnDevice(to) && isOnDevice(from)) return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
  if (isOnDevice(to)) return cuMemcpyHtoDAsync_v2(to, toHandle<void*>(from), bytes, stream);
  if (isOnDevice(from)) return cuMemcpyDtoHAsync_v2(toHandle<void*>(to), from, bytes, stream);
  std::memcpy(toHandle<void*>(to), toHandle<void*>(from), bytes);
  return kSuccess;
}

}  // namespace

CUDART_EXPORT Result cudaMalloc(void** address, std::size_t bytes) {
  DevicePointer taken = 0;
  const Result result = bytes == 0 ? kSuccess : inContext(cuMemAlloc_v2, &taken, bytes);
  *address = toHandle<void*>(taken);
  return result;
}

CUDART_EXPORT Result cudaFree(void* address) {
  if (address == nullptr) return bindThread();
  return inContext(cuMemFree_v2, reinterpret_cast<DevicePointer>(address));
}

CUDART_EXPORT Result cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return inContext(cuMemGetInfo_v2, free, total);
}

CUDART_EXPORT Result cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  *address = nullptr;
  return bytes == 0 ? kSuccess : inContext(cuMemHostAlloc, address, bytes, flags);
}

CUDART_EXPORT Result cudaMallocHost(void** address, std::size_t bytes) {
  return cudaHostAlloc(address, bytes, 0);
}

CUDART_EXPORT Result cudaFreeHost(void* address) {
  return address == nullptr ? kSuccess : inContext(cuMemFreeHost, address);
}

CUDART_EXPORT Result cudaMemcpyAsync(DevicePointer to, DevicePointer from, std::size_t bytes,
                                     int /*kind*/, Stream stream) {
  return inContext(copy, to, from, bytes, stream);
}

CUDART_EXPORT Result cudaMemcpyPeerAsync(DevicePointer to, DeviceId toDevice, DevicePointer from,
                                         DeviceId fromDevice, std::size_t bytes, Stream stream) {
  reachPeer(toDevice);
  reachPeer(fromDevice);
  return cudaMemcpyAsync(to, from, bytes, 0, stream);
}

CUDART_EXPORT Result cudaMemcpy2DAsync(DevicePointer to, std::size_t toPitch, DevicePointer from,
                                       std::size_t fromPitch, std::size_t width, std::size_t height,
                                       int kind, Stream stream) {
  Result result = kSuccess;
  for (std::size_t row = 0; row < height && result == kSuccess; ++row) {
    result = cudaMemcpyAsync(to + row * toPitch, from + row * fromPitch, width, kind, stream);
  }
  return result;
}

CUDART_EXPORT Result cudaMemcpy(DevicePointer to, DevicePointer from, std::size_t bytes, int kind) {
  if (isOnDevice(to) == isOnDevice(from)) return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return isOnDevice(to) ? inContext(cuMemcpyHtoD_v2, to, toHandle<void*>(from), bytes)
                        : inContext(cuMemcpyDtoH_v2, toHandle<void*>(to), from, bytes);
}

CUDART_EXPORT Result cudaMemsetAsync(DevicePointer to, int value, std::size_t bytes,
                                     Stream stream) {
  return inContext(cuMemsetD8Async, to, value, bytes, stream);
}

CUDART_EXPORT Result cudaMemset(DevicePointer to, int value, std::size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, nullptr);
}

}  // namespace vrampool::cuda
