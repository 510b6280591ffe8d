// The stand-in's calls that get, map or return memory. A request fails only when the total, in
// whole pages, would pass the capacity.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <unordered_map>

#include "standin/address_space.h"
#include "standin/standin.h"

namespace bench {
namespace {

// Modelled microseconds. Setting access and unmapping are charged for each handle that they cover.
constexpr std::uint64_t kCreateCost = 20;
constexpr std::uint64_t kMapCost = 2;
constexpr std::uint64_t kAccessCost = 60;
constexpr std::uint64_t kUnmapCost = 36;
constexpr std::uint64_t kReleaseCost = 30;
constexpr std::uint64_t kAllocCost = 80;
constexpr std::uint64_t kFreeCost = 65;

/// Only copies this small keep their bytes, which is enough to show that an alias works.
constexpr std::size_t kKeptCopyBytes = 64;

struct Memory {
  std::uint64_t bytes = 0;
  std::uint64_t references = 1;  ///< The handle itself, and each mapping.
};

struct Mapping {
  Physical place;
  bool accessible = false;
};

/// A handle is the physical address of its memory, and is never used again.
struct Card {
  std::mutex mutex;
  std::uint64_t capacity = kUnlimited;
  std::uint64_t used = 0;
  std::uint64_t nextHandle = kPage;
  Usage usage;
  AddressSpace addresses;
  std::unordered_map<std::uint64_t, Memory> handles;
  std::map<std::uint64_t, Mapping> mappings;
  std::unordered_map<std::uint64_t, std::uint8_t> contents;

  void count(std::uint64_t microseconds) {
    ++usage.calls;
    usage.microseconds += microseconds;
  }

  /// 0 when the card is full.
  std::uint64_t create(std::uint64_t bytes) {
    if (bytes > capacity - used) return 0;
    used += bytes;
    usage.peakBytes = std::max(usage.peakBytes, used);
    handles[nextHandle].bytes = bytes;
    nextHandle += bytes;
    return nextHandle - bytes;
  }

  int release(std::uint64_t handle) {
    const auto memory = handles.find(handle);
    if (memory == handles.end()) return kInvalidValue;
    if (--memory->second.references == 0) {
      used -= memory->second.bytes;
      handles.erase(memory);
    }
    return kSuccess;
  }

  [[nodiscard]] Physical locate(std::uint64_t address) const {
    const auto above = mappings.upper_bound(address);
    if (above == mappings.begin()) return {};
    const auto& [start, mapping] = *std::prev(above);
    const std::uint64_t offset = address - start;
    if (offset >= mapping.place.bytes || !mapping.accessible) return {};
    return {mapping.place.start + offset, mapping.place.bytes - offset};
  }

  /// Visits the whole mappings that tile a range. The visitor may erase its mapping.
  template <class Visit>
  int eachMapping(std::uint64_t address, std::uint64_t bytes, std::uint64_t cost, Visit visit) {
    count(0);
    for (const std::uint64_t end = address + bytes; address < end;) {
      const auto mapping = mappings.find(address);
      if (mapping == mappings.end()) return kInvalidValue;
      address += mapping->second.place.bytes;
      if (address > end) return kInvalidValue;
      usage.microseconds += cost;
      visit(mapping);
    }
    return kSuccess;
  }
};

/// The card, for as long as this lives.
class Locked {
 public:
  Card* operator->() const { return &card(); }

 private:
  static Card& card() {
    static Card* const instance = new Card;  // Allocators still call the driver during exit.
    return *instance;
  }
  std::lock_guard<std::mutex> lock_{card().mutex};
};

std::uint64_t wholePages(std::uint64_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

}  // namespace

extern "C" {

void standinSetCapacity(std::uint64_t bytes) { Locked()->capacity = bytes; }
void standinUsage(Usage* usage) { *usage = Locked()->usage; }
void standinLocate(std::uint64_t address, Physical* place) { *place = Locked()->locate(address); }

int cuDeviceTotalMem_v2(std::size_t* total, int /*device*/) {
  *total = Locked()->capacity;
  return kSuccess;
}

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  const Locked card;
  *free = card->capacity - card->used;
  *total = card->capacity;
  return kSuccess;
}

int cuMemAlloc_v2(std::uint64_t* address, std::size_t bytes) {
  if (bytes == 0) return kInvalidValue;
  const Locked card;
  card->count(kAllocCost);
  const std::uint64_t handle = bytes > card->capacity ? 0 : card->create(wholePages(bytes));
  if (handle == 0) return kOutOfMemory;
  *address = card->addresses.take(wholePages(bytes));
  card->mappings[*address] = {{handle, wholePages(bytes)}, true};
  return kSuccess;
}

int cuMemFree_v2(std::uint64_t address) {
  const Locked card;
  card->count(kFreeCost);
  const auto mapping = card->mappings.extract(address);
  if (!mapping) return kInvalidValue;
  card->addresses.giveBack(address, mapping.mapped().place.bytes);
  return card->release(mapping.mapped().place.start);
}

int cuMemAddressReserve(std::uint64_t* address, std::size_t bytes, std::size_t /*alignment*/,
                        std::uint64_t /*hint*/, std::uint64_t /*flags*/) {
  const Locked card;
  card->count(0);
  *address = card->addresses.take(wholePages(bytes));
  return *address == 0 ? kOutOfMemory : kSuccess;
}

int cuMemAddressFree(std::uint64_t address, std::size_t bytes) {
  const Locked card;
  card->count(0);
  card->addresses.giveBack(address, wholePages(bytes));
  return kSuccess;
}

int cuMemCreate(std::uint64_t* handle, std::size_t bytes, const void* /*properties*/,
                std::uint64_t /*flags*/) {
  if (bytes == 0 || bytes % kPage != 0) return kInvalidValue;
  const Locked card;
  card->count(kCreateCost);
  *handle = card->create(bytes);
  return *handle == 0 ? kOutOfMemory : kSuccess;
}

int cuMemRelease(std::uint64_t handle) {
  const Locked card;
  card->count(kReleaseCost);
  return card->release(handle);
}

int cuMemMap(std::uint64_t address, std::size_t bytes, std::size_t /*offset*/, std::uint64_t handle,
             std::uint64_t /*flags*/) {
  const Locked card;
  card->count(kMapCost);
  const auto memory = card->handles.find(handle);
  if (memory == card->handles.end() || memory->second.bytes != bytes) return kInvalidValue;
  if (!card->mappings.emplace(address, Mapping{{handle, bytes}}).second) return kInvalidValue;
  ++memory->second.references;
  return kSuccess;
}

int cuMemSetAccess(std::uint64_t address, std::size_t bytes, const void* /*descriptions*/,
                   std::size_t /*count*/) {
  return Locked()->eachMapping(address, bytes, kAccessCost,
                               [](auto mapping) { mapping->second.accessible = true; });
}

int cuMemUnmap(std::uint64_t address, std::size_t bytes) {
  const Locked card;
  return card->eachMapping(address, bytes, kUnmapCost, [&](auto mapping) {
    card->release(mapping->second.place.start);
    card->mappings.erase(mapping);
  });
}

int cuMemcpyHtoDAsync_v2(std::uint64_t to, const std::uint8_t* from, std::size_t bytes,
                         void* /*stream*/) {
  const Locked card;
  const Physical place = card->locate(to);
  if (bytes > std::min(place.bytes, kKeptCopyBytes)) return kInvalidValue;
  for (std::size_t i = 0; i < bytes; ++i) card->contents[place.start + i] = from[i];
  return kSuccess;
}

int cuMemcpyDtoHAsync_v2(std::uint8_t* to, std::uint64_t from, std::size_t bytes,
                         void* /*stream*/) {
  const Locked card;
  const Physical place = card->locate(from);
  if (bytes > std::min(place.bytes, kKeptCopyBytes)) return kInvalidValue;
  for (std::size_t i = 0; i < bytes; ++i) to[i] = card->contents[place.start + i];
  return kSuccess;
}

}  // extern "C"
}  // namespace bench
