// Segments, pinned buffers, address ranges and pages.
#include <algorithm>

#include "driver/src/call.h"

using standin::Call;
using standin::hex;
using standin::Physical;
using standin::Piece;
using standin::require;
using standin::serve;
using standin::Size;

namespace vrampool::cuda {
namespace {

constexpr Size kHostPage = 4096;
constexpr Size kSegmentAlignment = 256;

std::shared_ptr<Physical> takePhysical(Call& call, int device, Size bytes, Result full) {
  require(call->hasRoom(device, bytes), full);
  return std::make_shared<Physical>(bytes, device, call->memory.used.at(device));
}

DevicePointer takeAddresses(Call& call, Size bytes, Size alignment) {
  const DevicePointer address = call->memory.addresses.take(bytes, alignment).value_or(0);
  require(address != 0, kOutOfMemory);
  return address;
}

/// A free may wait for the device, but does not promise to.
int beginFree(Call& call) {
  const int device = call.device();
  beforeUnsafeCall(*call);
  if (call->settings.freeWaits != 0) call.waitOn(device, call->scheduler.everything(device));
  return device;
}

void flagIfInUse(Call& call, const standin::Clock& users, DevicePointer address) {
  if (!call->scheduler.isObserved(users)) {
    call->log.flag("nothing has waited for the work that uses " + hex(address));
  }
}

int deviceOf(Call& call, const Location& location) {
  require(location.type == kLocationDevice);
  call.requireOrdinal(location.id);
  return location.id;
}

int deviceOf(Call& call, const AllocationProperties* properties) {
  require(properties != nullptr && properties->type == kAllocationPinned &&
          properties->requestedHandleTypes == 0 && properties->win32HandleMetaData == nullptr);
  if (properties->flags != AllocationProperties{}.flags) {
    call->log.flag("the RDMA flag or a reserved byte is set");
  }
  return deviceOf(call, properties->location);
}

}  // namespace

extern "C" {

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return serve("cuMemGetInfo", [&](Call& call) {
    const int device = call.device();
    require(free != nullptr && total != nullptr);
    *free = call->freeBytes(device);
    *free -= std::min<Size>(*free, call->settings.pageCacheBytes);
    *total = call->settings.capacity;
  });
}

Result cuMemAlloc_v2(DevicePointer* address, std::size_t bytes) {
  return serve("cuMemAlloc", [&](Call& call) {
    const int device = call.device();
    require(address != nullptr && bytes != 0);
    beforeUnsafeCall(*call);
    standin::View view{takePhysical(call, device, bytes, kOutOfMemory), true, {}, {}};
    view.access.at(device) = kAccessReadWrite;
    *address = takeAddresses(call, bytes, kSegmentAlignment);
    call->memory.views[*address] = std::move(view);
  });
}

Result cuMemFree_v2(DevicePointer address) {
  return serve("cuMemFree", [&](Call& call) {
    beginFree(call);
    const auto found = call->memory.views.find(address);
    require(found != call->memory.views.end() && found->second.segment);
    flagIfInUse(call, found->second.users, address);
    call->freeSegment(address);
  });
}

Result cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  return serve("cuMemHostAlloc", [&](Call& call) {
    const int device = call.device();
    require(memory != nullptr && bytes != 0 && flags < 8);
    beforeUnsafeCall(*call);
    const Size capacity = call->settings.pinnedCapacity;
    require(bytes <= capacity - std::min(capacity, call->memory.pinnedBytes), kOutOfMemory);
    require(call->settings.integrated == 0 || call->hasRoom(device, bytes), kOutOfMemory);
    const auto buffer = std::make_shared<standin::Pinned>();
    buffer->data.assign(bytes, standin::kPoison);
    buffer->device = device;
    *memory = buffer->data.data();
    call->memory.pinned[toNumber(*memory)] = buffer;
    call->memory.pinnedBytes += bytes;
  });
}

Result cuMemFreeHost(void* memory) {
  return serve("cuMemFreeHost", [&](Call& call) {
    beginFree(call);
    const auto found = call->memory.pinned.find(toNumber(memory));
    require(found != call->memory.pinned.end());
    flagIfInUse(call, found->second->users, found->first);
    call->freePinned(found->first);
  });
}

Result cuMemGetAllocationGranularity(std::size_t* bytes, const AllocationProperties* properties,
                                     int option) {
  return serve("cuMemGetAllocationGranularity", [&](Call& call) {
    call.expectContext();
    deviceOf(call, properties);
    require(bytes != nullptr && (option == 0 || option == 1));
    *bytes = call->settings.granularity;
  });
}

Result cuMemAddressReserve(DevicePointer* address, std::size_t bytes, std::size_t alignment,
                           DevicePointer hint, std::uint64_t flags) {
  return serve("cuMemAddressReserve", [&](Call& call) {
    call.expectContext();
    require(address != nullptr && bytes != 0 && bytes % kHostPage == 0 && hint % kHostPage == 0 &&
            (alignment & (alignment - 1)) == 0 && flags == 0);
    const Size limit = call->settings.addressLimit;
    require(bytes <= limit - std::min(limit, call->memory.reservedBytes), kOutOfMemory);
    const Size aligned = alignment == 0 ? call->settings.granularity : alignment;
    *address = takeAddresses(call, bytes, std::max(aligned, kHostPage));
    call->memory.reservations[*address] = bytes;
    call->memory.reservedBytes += bytes;
  });
}

Result cuMemAddressFree(DevicePointer address, std::size_t bytes) {
  return serve("cuMemAddressFree", [&](Call& call) {
    call.expectContext();
    standin::Memory& memory = call->memory;
    const auto found = memory.reservations.find(address);
    require(found != memory.reservations.end() && found->second == bytes);
    if (memory.hasViewIn(address, bytes)) {
      call->log.flag("the range at " + hex(address) + " still has mappings");
      return kInvalidValue;
    }
    memory.reservations.erase(found);
    memory.reservedBytes -= bytes;
    memory.addresses.giveBack(address, bytes);
    return kSuccess;
  });
}

Result cuMemCreate(MemoryHandle* handle, std::size_t bytes, const AllocationProperties* properties,
                   std::uint64_t flags) {
  return serve("cuMemCreate", [&](Call& call) {
    call.expectContext();
    beforeUnsafeCall(*call);
    const int device = deviceOf(call, properties);
    require(handle != nullptr && bytes != 0 && bytes % call->settings.granularity == 0 &&
            flags == 0);
    const auto physical =
        takePhysical(call, device, bytes, call->settings.wsl != 0 ? kNotReady : kOutOfMemory);
    *handle = call->memory.nextHandle++;
    call->memory.handles[*handle] = physical;
  });
}

Result cuMemRelease(MemoryHandle handle) {
  return serve("cuMemRelease", [&](Call& call) {
    call.expectContext();
    beforeUnsafeCall(*call);
    if (call->memory.handles.erase(handle) != 0) return kSuccess;
    call->log.flag("handle " + hex(handle) + " is not alive");
    return kInvalidValue;
  });
}

Result cuMemMap(DevicePointer address, std::size_t bytes, std::size_t offset, MemoryHandle handle,
                std::uint64_t flags) {
  return serve("cuMemMap", [&](Call& call) {
    call.expectContext();
    beforeUnsafeCall(*call);
    standin::Memory& memory = call->memory;
    const auto found = memory.handles.find(handle);
    require(found != memory.handles.end() && bytes == found->second->bytes);
    require(offset == 0 && flags == 0 && address % call->settings.granularity == 0);
    require(memory.isReserved(address, bytes) && !memory.hasViewIn(address, bytes));
    memory.views[address].physical = found->second;
  });
}

Result cuMemUnmap(DevicePointer address, std::size_t bytes) {
  return serve("cuMemUnmap", [&](Call& call) {
    call.expectContext();
    beforeUnsafeCall(*call);
    for (const Piece& piece : call->memory.wholeMappings(address, bytes)) {
      flagIfInUse(call, piece.view->users, address + piece.done);
      call->memory.views.erase(address + piece.done);
    }
  });
}

Result cuMemSetAccess(DevicePointer address, std::size_t bytes, const AccessDescription* access,
                      std::size_t count) {
  return serve("cuMemSetAccess", [&](Call& call) {
    call.expectContext();
    beforeUnsafeCall(*call);
    require(access != nullptr && count != 0);
    const auto pieces = call->memory.wholeMappings(address, bytes);
    for (const AccessDescription* entry = access; entry != access + count; ++entry) {
      const int device = deviceOf(call, entry->location);
      const int flags = entry->flags;
      require(flags == kAccessNone || flags == kAccessRead || flags == kAccessReadWrite);
      for (const Piece& piece : pieces) {
        if (device != piece.view->physical->device) {
          require(call->settings.peerAccess != 0, kInvalidDevice);
          require((call->settings.failingPeers >> device) % 2 == 0,
                  static_cast<Result>(call->settings.peerError));
        }
        piece.view->access.at(device) = flags;
      }
    }
  });
}

}  // extern "C"
}  // namespace vrampool::cuda
