#include "onnx/attach.h"

#include <map>
#include <mutex>

#include "onnx/pool_allocator.h"
#include "runtime/warnings.h"

namespace vrampool::ort {
namespace {

constexpr const char* kDefaultTag = "onnxruntime";
constexpr int kGuardedGpus = 16;

struct Registry {
  std::mutex mutex;
  std::optional<Runtime> runtime;
  /// By GPU, and none for the CPU.
  std::map<std::optional<int>, PoolAllocator> allocators;

  PoolAllocator& allocatorOf(std::optional<int> gpu) {
    const auto [entry, added] = allocators.try_emplace(gpu, *runtime, gpu);
    try {
      if (added) runtime->registerAllocator(entry->second);
    } catch (...) {
      allocators.erase(entry);
      throw;
    }
    return entry->second;
  }
};

void requireSame(const PoolAllocator& allocator, Pool& pool,
                 const std::optional<std::string>& tag) {
  if (&allocator.pool()->pool() != &pool) {
    throw Error(ErrorCode::Config,
                "ONNX Runtime takes one allocator for each device, and another pool is attached "
                "for this one already. Attach the same pool everywhere, such as the shared one.");
  }
  const std::string attached = pool.tagName(allocator.tag());
  if (tag && *tag != attached) {
    throw Error(ErrorCode::Config, "The pool is attached under the tag \"" + attached +
                                       "\" already, so it cannot take \"" + *tag +
                                       "\": all sessions on a device share one tag.");
  }
}

}  // namespace

std::string attach(const std::shared_ptr<ManagedPool>& managed,
                   const std::optional<std::string>& tag, int logLevel) {
  Pool& pool = managed->pool();
  const DeviceInfo& device = pool.deviceInfo();
  if (device.backend == Backend::Simulated) {
    throw Error(ErrorCode::Config,
                "A simulated pool has addresses but no memory, so it cannot serve ONNX Runtime. "
                "Use the cuda or host backend.");
  }
  const std::optional<int> gpu =
      device.backend == Backend::Cuda ? std::optional(device.ordinal) : std::nullopt;

  // Never destroyed: sessions free their memory while the process exits.
  static auto* const registry = new Registry;
  const std::lock_guard lock(registry->mutex);
  if (!registry->runtime) registry->runtime = Runtime::find();

  const auto known = registry->allocators.find(gpu);
  if (known != registry->allocators.end() && known->second.pool() != nullptr) {
    requireSame(known->second, pool, tag);
    return pool.tagName(known->second.tag());
  }

  // Whatever can fail comes before the pool is committed: this checks the name and that it is open.
  std::string name = tag.value_or(kDefaultTag);
  pool.tag(name);
  registry->runtime->retainEnvironment(logLevel);
  // A session on a GPU that has no allocator would quietly take its own arena, outside the limit.
  // These refuse it instead.
  for (int other = 0; other < kGuardedGpus; ++other) registry->allocatorOf(other);
  PoolAllocator& allocator = registry->allocatorOf(gpu);

  AddressPool& addresses = AddressPool::of(managed);
  allocator.serveFrom(addresses, addresses.tag(name));
  if (gpu && !registry->runtime->namesStreams()) {
    warnOnce("ONNX Runtime " + registry->runtime->version() +
             " does not tell the pool its streams, so reusing memory waits for the whole GPU. "
             "Install onnxruntime-node 1.23 or later.");
  }
  return name;
}

}  // namespace vrampool::ort
