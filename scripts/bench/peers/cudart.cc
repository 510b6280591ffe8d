// A libcudart.so.13 over the stand-in driver, which the genuine runtime would refuse.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <utility>

namespace {
thread_local cudaError_t lastError = cudaSuccess;

// The two APIs number their common errors alike.
cudaError_t keep(CUresult result) {
  return result == CUDA_SUCCESS ? cudaSuccess : lastError = static_cast<cudaError_t>(result);
}
}  // namespace

cudaError_t cudaMalloc(void** p, size_t bytes) {
  return keep(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(p), bytes));
}
cudaError_t cudaFree(void* p) {
  return p ? keep(cuMemFree(reinterpret_cast<CUdeviceptr>(p))) : cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return keep(cuMemGetInfo(free, total)); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return keep(cuEventCreate(event, flags));
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->major = 9;
  return keep(cuDeviceTotalMem(&properties->totalGlobalMem, device));
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (!*function) *function = reinterpret_cast<void*>(std::abort);  // Looked up, never called.
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "refused by the stand-in";
}
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return keep(cuDriverGetVersion(version)); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 0, *greatest = -3, cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}
