#include "ggml/buffers.h"

#include <map>
#include <mutex>
#include <utility>

#include "ggml/imports.h"
#include "ggml/work.h"

namespace vrampool::ggml {
namespace {

constexpr int kCudaSuccess = 0;
constexpr int kCudaOutOfMemory = 2;

struct Originals {
  void* (*allocBuffer)(void* type, std::size_t bytes);
  void* (*alignedMalloc)(std::size_t bytes);
  void (*alignedFree)(void* address, std::size_t bytes);
  int (*cudaMalloc)(void** address, std::size_t bytes);
  int (*cudaFree)(void* address);
  int (*cudaMemGetInfo)(std::size_t* free, std::size_t* total);
  int (*cudaGetDevice)(int* ordinal);
} original;

/// ggml's own structures come from the same functions, and must stay readable during a sleep.
thread_local bool inBuffer = false;

struct Served {
  AddressPool* pool;
  Size bytes;
  bool
      buffer;  ///< ggml waits for a buffer's work before it frees that, and not for other memory's.
};

struct Registry {
  std::mutex mutex;
  std::map<void*, Served> byAddress;
};

// Never destroyed: finalizers free while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Work* workOn(Backend backend) {
  Work* work = Work::current();
  return work != nullptr && work->addresses.pool().deviceInfo().backend == backend ? work : nullptr;
}

void* take(Work& work, Size bytes, std::optional<StreamHandle> stream) noexcept {
  using Caller = AddressPool::Caller;
  void* address = nullptr;
  try {
    const bool refusable = work.refusable && inBuffer;
    address = work.addresses.alloc(bytes, work.tag, stream,
                                   refusable ? Caller::Runtime : Caller::Unrefusable);
    const std::lock_guard lock(registry().mutex);
    registry().byAddress[address] = {&work.addresses, bytes, inBuffer};
    work.takenBytes += bytes;
    return address;
  } catch (const std::exception&) {
    work.addresses.freeOrWarn(address, "llama.cpp");
    work.refusal = std::current_exception();
    return nullptr;
  }
}

bool giveBack(void* address) noexcept {
  std::unique_lock lock(registry().mutex);
  const auto entry = registry().byAddress.extract(address);
  lock.unlock();
  if (!entry) return false;
  const Served& served = entry.mapped();
  Work* work = Work::current();
  if (work != nullptr) work->takenBytes = excess(work->takenBytes, served.bytes);
  served.pool->freeOrWarn(address, "llama.cpp", served.buffer || work == nullptr);
  return true;
}

void* allocBuffer(void* type, std::size_t bytes) {
  const bool outer = std::exchange(inBuffer, true);
  void* const buffer = original.allocBuffer(type, bytes);
  inBuffer = outer;
  return buffer;
}

void* alignedMalloc(std::size_t bytes) {
  Work* work = inBuffer && bytes > 0 ? workOn(Backend::Host) : nullptr;
  return work != nullptr ? take(*work, bytes, StreamHandle{0}) : original.alignedMalloc(bytes);
}

void alignedFree(void* address, std::size_t bytes) {
  if (!giveBack(address)) original.alignedFree(address, bytes);
}

int cudaMalloc(void** address, std::size_t bytes) {
  Work* work = bytes > 0 ? workOn(Backend::Cuda) : nullptr;
  int gpu = 0;
  if (work == nullptr || original.cudaGetDevice(&gpu) != kCudaSuccess || !work->isOnGpu(gpu)) {
    return original.cudaMalloc(address, bytes);
  }
  *address = take(*work, bytes, std::nullopt);
  return *address != nullptr ? kCudaSuccess : kCudaOutOfMemory;
}

int cudaFree(void* address) {
  return giveBack(address) ? kCudaSuccess : original.cudaFree(address);
}

int cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const int status = original.cudaMemGetInfo(free, total);
  const Work* work = workOn(Backend::Cuda);
  int gpu = 0;
  if (work != nullptr && original.cudaGetDevice(&gpu) == kCudaSuccess &&
      gpu == work->addresses.pool().deviceInfo().ordinal) {
    *free = work->freeBytes.value_or(*free);
  }
  return status;
}

// The logits come from a call in libllama, which is left alone so that sampling needs no lease.
void noticeBuffers(const std::string& base) {
  rebind(base, "ggml_backend_buft_alloc_buffer", allocBuffer, original.allocBuffer);
}

}  // namespace

void serveCpuBuffers(const std::string& base) {
  noticeBuffers(base);
  rebind(base, "ggml_aligned_free", alignedFree, original.alignedFree);
  rebind(base, "ggml_aligned_malloc", alignedMalloc, original.alignedMalloc);
}

void serveCudaBuffers(const std::string& base, const std::string& cuda) {
  noticeBuffers(base);
  if (original.cudaGetDevice == nullptr) {
    original.cudaGetDevice = reinterpret_cast<int (*)(int*)>(symbolOf(cuda, "cudaGetDevice"));
  }
  rebind(cuda, "cudaMemGetInfo", cudaMemGetInfo, original.cudaMemGetInfo);
  rebind(cuda, "cudaFree", cudaFree, original.cudaFree);
  rebind(cuda, "cudaMalloc", cudaMalloc, original.cudaMalloc);
}

}  // namespace vrampool::ggml
