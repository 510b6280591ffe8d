#include "capi/api.h"

#include <algorithm>
#include <cstring>

#include "capi/caller.h"
#include "capi/status.h"

namespace vrampool {
namespace {

constexpr std::uint32_t kEveryKind = VRAMPOOL_CUDA | VRAMPOOL_HOST | VRAMPOOL_SIMULATED;

std::uint32_t kindOf(Backend backend) {
  if (backend == Backend::Cuda) return VRAMPOOL_CUDA;
  return backend == Backend::Host ? VRAMPOOL_HOST : VRAMPOOL_SIMULATED;
}

template <typename T>
T* required(T* argument, const char* name) {
  if (argument == nullptr) {
    throw Error(ErrorCode::InvalidArgument, std::string("`") + name + "` must not be NULL.");
  }
  return argument;
}

AddressPool& unwrap(vrampool_pool* pool) {
  return *reinterpret_cast<AddressPool*>(required(pool, "pool"));
}

void getPool(int device, std::uint32_t usable, vrampool_pool** result) {
  *required(result, "pool") = nullptr;
  if (device < VRAMPOOL_DEFAULT_DEVICE) {
    throw Error(ErrorCode::InvalidArgument,
                "`device` must be an ordinal or VRAMPOOL_DEFAULT_DEVICE, not " +
                    std::to_string(device) + ".");
  }
  if ((usable & kEveryKind) == 0) {
    throw Error(ErrorCode::InvalidArgument,
                "`usable` must have VRAMPOOL_CUDA, VRAMPOOL_HOST or VRAMPOOL_SIMULATED, not " +
                    std::to_string(usable) + ".");
  }
  AddressPool& pool = AddressPool::shared(device < 0 ? std::nullopt : std::optional(device));
  requireUsable(pool, usable);
  *result = reinterpret_cast<vrampool_pool*>(&pool);
}

void describe(vrampool_pool* pool, std::uint32_t* kind, int* device) {
  const DeviceInfo& info = unwrap(pool).pool().deviceInfo();
  if (kind != nullptr) *kind = kindOf(info.backend);
  if (device != nullptr) *device = info.ordinal;
}

void getTag(vrampool_pool* pool, const char* name, std::uint32_t* tag) {
  *required(tag, "tag") = VRAMPOOL_NO_TAG;
  *tag = unwrap(pool).tag(required(name, "name"));
}

void allocBuffer(vrampool_pool* pool, std::size_t bytes, void* stream, std::uint32_t tag,
                 void** address) {
  *required(address, "address") = nullptr;
  *address = unwrap(pool).alloc(bytes, tag, toStreamHandle(stream));
}

vrampool_status freeBuffer(vrampool_pool* pool, void* address) noexcept {
  bool intact = true;
  const vrampool_status status = guarded([&] { intact = unwrap(pool).free(address); });
  return intact ? status : fail(VRAMPOOL_ERROR_OVERRUN, "The buffer was written past its end.");
}

void usedOn(vrampool_pool* pool, void* address, void* stream) {
  if (!unwrap(pool).usedOn(address, toStreamHandle(stream)) && address != nullptr) {
    throw unknownAddress(address);
  }
}

void adoptStream(vrampool_pool* pool, void* stream, std::uint32_t* adoption) {
  *required(adoption, "adoption") = kDefaultStream;
  *adoption = unwrap(pool).pool().adoptStream(toStreamHandle(stream));
}

void releaseStream(vrampool_pool* pool, std::uint32_t adoption) {
  Pool& target = unwrap(pool).pool();
  if (adoption != kDefaultStream) target.closeStream(adoption);
}

void trim(vrampool_pool* pool, std::uint64_t* released) {
  const Size bytes = unwrap(pool).pool().trim();
  if (released != nullptr) *released = bytes;
}

void stats(vrampool_pool* pool, vrampool_stats* result, std::size_t size) {
  required(result, "stats");
  const Stats now = unwrap(pool).pool().stats();
  vrampool_stats all{};
  all.requested_bytes = now.requestedBytes;
  all.allocated_bytes = now.allocatedBytes;
  all.reserved_bytes = now.reservedBytes;
  all.peak_requested_bytes = now.peakRequestedBytes;
  all.peak_allocated_bytes = now.peakAllocatedBytes;
  all.peak_reserved_bytes = now.peakReservedBytes;
  all.limit_bytes = now.limitBytes;
  all.largest_allocatable_bytes = now.largestAllocatableBytes;
  all.live_buffers = now.liveBuffers;
  all.slabs = now.slabs;
  all.stitches = now.stitches;
  all.driver_calls = now.driverCalls;
  std::memset(result, 0, size);
  std::memcpy(result, &all, std::min(size, sizeof all));
}

void currentWork(vrampool_pool* pool, std::uint32_t* work) {
  *required(work, "work") = VRAMPOOL_NO_WORK;
  *work = callersBudget(unwrap(pool).pool());
}

void setWork(vrampool_pool* pool, std::uint32_t work) { workFor(unwrap(pool).pool(), work); }

void synchronize(vrampool_pool* pool) { unwrap(pool).pool().synchronize(); }

void beginCapture(vrampool_pool* pool, void* stream, std::uint32_t* graph) {
  *required(graph, "graph") = kUndeclaredGraphs;
  *graph = unwrap(pool).pool().beginCapture(toStreamHandle(stream));
}

void endCapture(vrampool_pool* pool, std::uint32_t graph) { unwrap(pool).pool().endCapture(graph); }

void releaseGraph(vrampool_pool* pool, std::uint32_t graph) {
  unwrap(pool).pool().releaseGraph(graph);
}

/// The function as the table has it, with a status in the place of an exception.
template <auto Function, typename... Arguments>
vrampool_status entry(Arguments... arguments) noexcept {
  return guarded([&] { Function(arguments...); });
}

constexpr vrampool_api kTable{
    VRAMPOOL_API_VERSION, lastError,          statusName,           entry<getPool>,
    entry<describe>,      entry<getTag>,      entry<allocBuffer>,   freeBuffer,
    entry<usedOn>,        entry<adoptStream>, entry<releaseStream>, entry<trim>,
    entry<stats>,         entry<currentWork>, entry<setWork>,       entry<synchronize>,
    entry<beginCapture>,  entry<endCapture>,  entry<releaseGraph>,
};

}  // namespace

const vrampool_api& apiTable() { return kTable; }

void requireUsable(AddressPool& pool, std::uint32_t usable) {
  const Backend backend = pool.pool().deviceInfo().backend;
  if ((usable & kindOf(backend)) != 0) return;
  throw Error(ErrorCode::Config,
              std::string("The pool is on the ") + backendName(backend) +
                  " backend, whose addresses the caller cannot use. Set VRAMPOOL_BACKEND=" +
                  ((usable & VRAMPOOL_CUDA) != 0   ? "cuda, which needs an NVIDIA GPU."
                   : (usable & VRAMPOOL_HOST) != 0 ? "host."
                                                   : "simulated."));
}

}  // namespace vrampool
