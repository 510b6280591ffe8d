// What a pool tells about itself.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "alloc/physical/allotment.h"

namespace vrampool {

struct TagStats {
  std::string name;  ///< Empty for untagged buffers.
  Size requestedBytes = 0;
  Size allocatedBytes = 0;
  std::uint64_t liveBuffers = 0;
  Size limitBytes = 0;  ///< 0 without a limit of its own.
};

enum class ModelState : std::uint8_t { Unloaded, Loading, Awake, Asleep, Closed };

/// "unloaded", "awake" and so on.
const char* modelStateName(ModelState state);

struct ModelStats {
  ModelId id = kNoModel;
  std::string name;
  ModelState state = ModelState::Unloaded;
  Size residentBytes = 0;  ///< On the device.
  Size runningBytes = 0;
  Size savedBytes = 0;
  Size limitBytes = 0;  ///< 0 without a limit of its own.
  std::uint32_t leases = 0;

  [[nodiscard]] Size heldBytes() const { return residentBytes + runningBytes; }
  static bool holdsMore(const ModelStats& a, const ModelStats& b) {
    return a.heldBytes() > b.heldBytes();
  }
};

/// The figures that statistics and a refusal both give.
struct PoolFigures {
  Size allocatedBytes = 0;  ///< Each request rounded up to kAlignment.
  Size reservedBytes = 0;
  Size limitBytes = 0;
  Size deferredBytes = 0;  ///< Freed, but waiting for a copy or for another stream.
  Size budgetBytes = 0;    ///< Held for admitted work and not yet drawn.
  Size largestAllocatableBytes = 0;
  std::uint64_t liveBuffers = 0;
  std::vector<ModelStats> models;  ///< Those that are not closed.
  std::optional<GroupStats> group;
  Size deviceFreeBytes = 0;
  Size deviceTotalBytes = 0;
};

struct Stats : PoolFigures {
  Size requestedBytes = 0;
  Size peakRequestedBytes = 0;
  Size peakAllocatedBytes = 0;
  Size peakReservedBytes = 0;
  Size reserveBytes = 0;  ///< The floor that trimming keeps.
  Size graphBytes = 0;  ///< Of the allocated bytes, those that were freed but are kept for graphs.
  Size externalBytes = 0;  ///< Of the reserved bytes, those that libraries took for themselves.
  std::uint64_t slabs = 0;
  std::uint64_t stitches = 0;  ///< Mapped now, in use or cached.
  std::uint64_t driverCalls = 0;
  std::uint64_t outOfMemoryErrors = 0;
  std::vector<TagStats> tags;  ///< Those with live buffers or a limit, the largest first.
  std::string fault;           ///< The device's first unrecoverable error, or empty.
};

/// One stretch of the memory that a pool holds.
struct Extent {
  enum class State : std::uint8_t {
    Live,      ///< A buffer.
    Stitched,  ///< Pages of a buffer that is used through another address.
    Deferred,  ///< Freed, but waiting for a copy or for another stream.
    Spare,     ///< Unused buckets of a slab, or what a budget has not drawn.
    Free,
  };
  Address address = 0;
  Size size = 0;
  /// For a stitched buffer, the share that lies in these pages.
  Size requestedBytes = 0;
  /// The address that the buffer's user has, and the buffer's whole size. 0 unless Live or
  /// Stitched.
  Address bufferAddress = 0;
  Size bufferBytes = 0;
  State state = State::Free;
  std::uint16_t stream = 0;  ///< A small number; 0 is the default stream.
  TagId tag = kNoTag;
  ModelId model = kNoModel;
};

/// Contiguous memory, tiled by its extents: a segment, or a run of mapped pages.
struct Region {
  Address address = 0;
  Size size = 0;
  std::vector<Extent> extents;
};

struct MemoryMap {
  std::vector<Region> regions;
  std::vector<std::string> tagNames;    ///< By TagId.
  std::vector<std::string> modelNames;  ///< By ModelId.
};

}  // namespace vrampool
