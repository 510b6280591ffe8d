// Kernels and matrix products compute nothing. Each reads the first byte of its inputs and clears
// the first byte of its outputs, so that the driver finds unmapped addresses and races.
#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cudart/common.h"

namespace vrampool::cuda {
namespace {

enum class Use : std::uint8_t { None, Read, Write };

struct Dimensions {
  unsigned x, y, z;
};

/// How cudaLaunchConfig_t begins.
struct Launch {
  Dimensions grid, block;
  std::size_t sharedBytes;
  Stream stream;
};
thread_local Stream nextStream = nullptr;

struct Kernels {
  std::mutex mutex;
  std::unordered_map<const void*, const char*> names;
  std::unordered_map<const void*, std::vector<Use>> parameters;
};

Kernels& kernels() {
  static auto* const all = new Kernels;
  return *all;
}

Use useOf(std::string_view type) {
  const auto endsWith = [&](std::string_view end) {
    return type.size() >= end.size() && type.substr(type.size() - end.size()) == end;
  };
  if (!endsWith("*")) return Use::None;
  return endsWith("const*") ? Use::Read : Use::Write;
}

/// From a mangled name, whose text ends in the list of the parameters' types.
std::vector<Use> parametersOf(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  const std::string_view signature = text ? text.get() : "()";
  std::vector<Use> uses;
  std::size_t end = signature.size() - 1;
  for (std::size_t at = end, depth = 1; depth != 0 && at-- != 0;) {
    const char c = signature[at];
    if (depth == 1 && (c == ',' || c == '(')) {
      uses.insert(uses.begin(), useOf(signature.substr(at + 1, end - at - 1)));
      end = at;
    }
    if (c == ')' || c == '>') ++depth;
    if (c == '(' || c == '<') --depth;
  }
  return uses;
}

Result touch(Stream stream, DevicePointer address, Use use) {
  if (!isOnDevice(address)) return kSuccess;
  static char sink = 0;
  return use == Use::Read ? inContext(cuMemcpyDtoHAsync_v2, &sink, address, 1, stream)
                          : inContext(cuMemsetD8Async, address, 0, 1, stream);
}

Result launch(const void* kernel, const DevicePointer* const* arguments, Stream stream) {
  std::unique_lock lock(kernels().mutex);
  const auto [entry, isNew] = kernels().parameters.try_emplace(kernel);
  std::vector<Use>& uses = entry->second;
  if (isNew) uses = parametersOf(kernels().names.at(kernel));
  lock.unlock();
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] == Use::None) continue;
    if (const Result failure = touch(stream, *arguments[i], uses[i])) return failure;
  }
  return kSuccess;
}

/// What a cuBLAS handle points to.
struct Blas {
  Stream stream = nullptr;
};

Result multiply(const Blas* blas, DevicePointer a, DevicePointer b, DevicePointer product) {
  constexpr Result kExecutionFailed = 13;
  const bool failed = touch(blas->stream, a, Use::Read) != kSuccess ||
                      touch(blas->stream, b, Use::Read) != kSuccess ||
                      touch(blas->stream, product, Use::Write) != kSuccess;
  return failed ? kExecutionFailed : kSuccess;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc's generated code calls these.
CUDART_EXPORT void __cudaRegisterFunction(void*, const void* kernel, char*, const char* name) {
  const std::lock_guard lock(kernels().mutex);
  kernels().names[kernel] = name;
  kernels().parameters.erase(kernel);
}

CUDART_EXPORT Result __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return kSuccess;
}

CUDART_EXPORT Result __cudaPushCallConfiguration(Dimensions, Dimensions, std::size_t,
                                                 Stream stream) {
  nextStream = stream;
  return kSuccess;
}

CUDART_EXPORT Result __cudaPopCallConfiguration(Dimensions*, Dimensions*, std::size_t*,
                                                Stream* stream) {
  *stream = nextStream;
  return kSuccess;
}

CUDART_EXPORT Result __cudaLaunchKernel(const void* kernel, Dimensions, Dimensions,
                                        DevicePointer** arguments, std::size_t, Stream stream) {
  return launch(kernel, arguments, stream);
}
// NOLINTEND(bugprone-reserved-identifier)

CUDART_EXPORT Result cudaLaunchKernel(const void* kernel, Dimensions, Dimensions,
                                      DevicePointer** arguments, std::size_t, Stream stream) {
  return launch(kernel, arguments, stream);
}

CUDART_EXPORT Result cudaLaunchKernelExC(const Launch* config, const void* kernel,
                                         DevicePointer** arguments) {
  return launch(kernel, arguments, config->stream);
}

CUDART_EXPORT Result cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) {
  *blocks = 2;
  return kSuccess;
}

CUDART_EXPORT Result cublasCreate_v2(Blas** blas) {
  *blas = new Blas;
  return kSuccess;
}

CUDART_EXPORT Result cublasDestroy_v2(Blas* blas) {
  delete blas;
  return kSuccess;
}

CUDART_EXPORT Result cublasSetStream_v2(Blas* blas, Stream stream) {
  blas->stream = stream;
  return kSuccess;
}

// The unnamed parameters are sizes, strides, types and factors.
CUDART_EXPORT Result cublasSgemm_v2(Blas* blas, int, int, int, int, int, void*, DevicePointer a,
                                    int, DevicePointer b, int, void*, DevicePointer product) {
  return multiply(blas, a, b, product);
}

CUDART_EXPORT Result cublasSgemmStridedBatched(Blas* blas, int, int, int, int, int, void*,
                                               DevicePointer a, int, long long, DevicePointer b,
                                               int, long long, void*, DevicePointer product) {
  return multiply(blas, a, b, product);
}

CUDART_EXPORT Result cublasGemmEx(Blas* blas, int, int, int, int, int, void*, DevicePointer a, int,
                                  int, DevicePointer b, int, int, void*, DevicePointer product) {
  return multiply(blas, a, b, product);
}

}  // namespace vrampool::cuda
