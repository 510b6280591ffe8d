#include "onnx/pool_allocator.h"

#include <deque>
#include <mutex>
#include <stdexcept>

namespace vrampool::ort {
namespace {

// The CPU provider's quantized kernels for Arm read up to 30 bytes past a tensor, which its own
// allocator allows for. Past the last buffer of a pool there is no memory.
#ifdef __aarch64__
constexpr Size kCpuOverread = 30;
#else
constexpr Size kCpuOverread = 0;
#endif

/// A run may fail on any of the runtime's threads, and several runs at once.
struct Refusals {
  static constexpr std::size_t kKept = 64;
  std::mutex mutex;
  std::deque<std::pair<std::string, std::exception_ptr>> newestFirst;
};

Refusals& refusals() {
  static auto* const instance = new Refusals;
  return *instance;
}

thread_local bool rebuilds = false;
thread_local bool spoiled = false;

PoolAllocator& ours(Allocator* self) { return *static_cast<PoolAllocator*>(self); }

Error wrongDevice(int gpu) {
  const std::string ordinal = std::to_string(gpu);
  return {ErrorCode::Config, "This session runs on GPU " + ordinal +
                                 ", where no pool is attached. Keep the executionProviders that "
                                 "attachOnnxRuntime() returned, or attach that GPU's pool with "
                                 "attachOnnxRuntime({ pool: getPool(" +
                                 ordinal + ") })."};
}

Error cannotRebuild() {
  return {
      ErrorCode::Config,
      "A CUDA session of this thread was refused memory, after which it may give wrong results, "
      "and vrampool cannot rebuild it. Call attachOnnxRuntime() in every thread that creates "
      "sessions, and keep onnxruntime-node out of bundles."};
}

}  // namespace

void noteThatThreadRebuilds() { rebuilds = true; }

std::exception_ptr refusalIn(const std::string& text) {
  const std::lock_guard lock(refusals().mutex);
  for (const auto& [message, error] : refusals().newestFirst) {
    if (text.find(message) != std::string::npos) return error;
  }
  return nullptr;
}

PoolAllocator::PoolAllocator(const Runtime& runtime, std::optional<int> gpu)
    : Allocator{},
      runtime_(runtime),
      gpu_(gpu),
      memoryInfo_(runtime.memoryInfo(gpu ? "Cuda" : "Cpu", gpu.value_or(0))) {
  version = runtime.apiVersion();
  alloc = [](Allocator* self, std::size_t bytes) { return ours(self).take(bytes, nullptr); };
  reserve = alloc;
  free = [](Allocator* self, void* address) {
    if (AddressPool* const pool = ours(self).pool_) pool->freeOrWarn(address, "ONNX Runtime");
  };
  info = [](const Allocator* self) { return static_cast<const PoolAllocator*>(self)->memoryInfo_; };
  if (gpu && runtime.namesStreams()) {
    allocOnStream = [](Allocator* self, std::size_t bytes, OrtSyncStream* stream) {
      return ours(self).take(bytes, stream);
    };
  }
}

void PoolAllocator::serveFrom(AddressPool& pool, TagId tag) {
  tag_ = tag;
  pool_ = &pool;
}

std::optional<StreamHandle> PoolAllocator::handleOf(OrtSyncStream* stream) const {
  if (!gpu_) return StreamHandle{0};
  // No handle does not mean the default stream: the kernels may run on any.
  void* const handle = stream == nullptr ? nullptr : runtime_.streamHandle(stream);
  if (handle == nullptr) return std::nullopt;
  return toStreamHandle(handle);
}

void* PoolAllocator::take(std::size_t bytes, OrtSyncStream* stream) {
  if (bytes == 0) return nullptr;
  // ONNX Runtime would write through a null result. An exception becomes a rejection in JavaScript,
  // of which only the text survives, so the code goes there.
  try {
    AddressPool* const pool = pool_;
    if (pool == nullptr) throw wrongDevice(gpu_.value_or(0));
    if (gpu_ && spoiled) throw cannotRebuild();
    const Size padding = gpu_ || bytes > kMaxLimit ? 0 : kCpuOverread;
    return pool->alloc(bytes + padding, tag_, handleOf(stream), AddressPool::Caller::Runtime);
  } catch (const Error& error) {
    spoiled = spoiled || (gpu_ && !rebuilds);
    const std::string message = std::string(errorCodeName(error.code())) + ": " + error.what();
    const std::lock_guard lock(refusals().mutex);
    refusals().newestFirst.emplace_front(message, std::current_exception());
    if (refusals().newestFirst.size() > Refusals::kKept) refusals().newestFirst.pop_back();
    throw std::runtime_error(message);
  }
}

}  // namespace vrampool::ort
