// What libvrampool.so exports: the function table, and PyTorch's pluggable allocator.
#include <array>
#include <atomic>
#include <stdexcept>

#include "capi/api.h"
#include "capi/status.h"
#include "runtime/warnings.h"

namespace vrampool {
namespace {

struct TorchDevice {
  std::atomic<AddressPool*> pool{nullptr};
  std::atomic<TagId> tag{kNoTag};
};

// PyTorch's device index is a signed byte.
std::array<TorchDevice, 128> torchDevices;

bool inRange(int device) { return static_cast<std::size_t>(device) < torchDevices.size(); }

const TorchDevice& openDevice(int ordinal) {
  if (!inRange(ordinal)) {
    throw Error(ErrorCode::InvalidArgument, "There is no GPU " + std::to_string(ordinal) + ".");
  }
  TorchDevice& device = torchDevices[ordinal];
  if (device.pool == nullptr) {
    AddressPool& pool = AddressPool::shared(ordinal);
    requireUsable(pool, VRAMPOOL_CUDA);
    device.tag = pool.tag("pytorch");
    device.pool = &pool;
  }
  return device;
}

/// PyTorch's hooks name no device, and cannot report a failure.
template <typename Body>
void forEachOpenPool(const Body& body) noexcept {
  for (const TorchDevice& device : torchDevices) {
    AddressPool* const pool = device.pool;
    if (pool != nullptr && guarded([&] { body(*pool); }) != VRAMPOOL_OK) {
      guarded([] { warnOnce(lastError()); });
    }
  }
}

}  // namespace

// With C linkage these are the header's functions, whatever the namespace.
extern "C" {

#pragma GCC visibility push(default)

const vrampool_api* vrampool_get_api(uint32_t version) {
  return version <= VRAMPOOL_API_VERSION ? &apiTable() : nullptr;
}

void* vrampool_torch_alloc(size_t bytes, int device, void* stream) {
  try {
    const TorchDevice& target = openDevice(device);
    return target.pool.load()->alloc(bytes, target.tag, toStreamHandle(stream));
  } catch (const OutOfMemory& error) {
    // Libraries that retry with a smaller batch look for PyTorch's own words.
    throw std::runtime_error(std::string("CUDA out of memory. ") + error.what());
  } catch (const Error& error) {
    throw std::runtime_error(std::string(errorCodeName(error.code())) + ": " + error.what());
  }
}

void vrampool_torch_free(void* address, size_t /*bytes*/, int device, void* /*stream*/) {
  AddressPool* const pool = inRange(device) ? torchDevices[device].pool.load() : nullptr;
  if (pool != nullptr) pool->freeOrWarn(address, "PyTorch");
}

void vrampool_torch_record_stream(void* address, void* stream) {
  // PyTorch also calls this for tensors over other people's memory, which no pool knows.
  forEachOpenPool([&](AddressPool& pool) { pool.usedOn(address, toStreamHandle(stream)); });
}

void vrampool_torch_empty_cache() {
  forEachOpenPool([](AddressPool& pool) { pool.pool().trim(); });
}

vrampool_status vrampool_torch_stats(int device, vrampool_stats* stats, size_t size) {
  const vrampool_api& api = apiTable();
  vrampool_pool* pool = nullptr;
  const vrampool_status status = api.get_pool(device, VRAMPOOL_CUDA, &pool);
  return status == VRAMPOOL_OK ? api.stats(pool, stats, size) : status;
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace vrampool
