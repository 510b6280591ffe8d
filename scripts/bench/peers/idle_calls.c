/* The rest of what libc10_cuda.so looks for in the CUDA runtime and in NVML, which it asks for the
   device's processes when it words an out-of-memory error. */
#include <stdio.h>
#include <stdlib.h>

/* clang-format off */
#define SUCCEEDS(name) int name(void) { return 0; }
#define UNUSED(name) int name(void) { fputs("the stand-in has no " #name "\n", stderr); abort(); }

SUCCEEDS(cudaSetDevice) SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaDeviceSynchronize) SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaEventSynchronize) SUCCEEDS(cudaEventDestroy) SUCCEEDS(cudaEventQuery)
SUCCEEDS(cudaEventRecord) SUCCEEDS(nvmlInit_v2)

UNUSED(cudaDeviceEnablePeerAccess) UNUSED(cudaDeviceGetDefaultMemPool)
UNUSED(cudaEventElapsedTime) UNUSED(cudaFreeAsync) UNUSED(cudaGraphNodeGetDependencies)
UNUSED(cudaIpcCloseMemHandle) UNUSED(cudaIpcGetMemHandle) UNUSED(cudaIpcOpenMemHandle)
UNUSED(cudaMallocAsync) UNUSED(cudaMemPoolGetAttribute) UNUSED(cudaMemPoolSetAccess)
UNUSED(cudaMemPoolSetAttribute) UNUSED(cudaMemPoolTrimTo) UNUSED(cudaMemcpy)
UNUSED(cudaMemcpyAsync) UNUSED(cudaMemcpyPeerAsync) UNUSED(cudaStreamCreateWithPriority)
UNUSED(cudaStreamGetCaptureInfo) UNUSED(cudaStreamQuery)
UNUSED(nvmlDeviceGetNvLinkRemoteDeviceType) UNUSED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNUSED(nvmlDeviceGetGpuFabricInfoV)

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** device) { *device = 0; return 0; }
int nvmlDeviceGetComputeRunningProcesses(void* device, unsigned* count) { *count = 0; return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int* version) { *version = 13000; return 0; }
