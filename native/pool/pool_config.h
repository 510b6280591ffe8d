// The settings that the allocator itself acts on.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.h"

namespace vrampool {

enum class Layout : std::uint8_t { Auto, Pages, Segments };

constexpr Size kMaxPageSize = kGiB;
constexpr std::uint32_t kDefaultBucketsPerAlloc = 512;
constexpr std::uint32_t kMaxBucketsPerAlloc = 1U << 20;

/// Pool::config() gives these back resolved: no Auto, and no 0 for the limit or the page size.
/// The limit is the one that the pool opened with.
struct PoolConfig {
  /// 0 is the device's memory. Capped by that, and rounded down to pages.
  Size limit = 0;
  /// Where the limit was set, as messages name it: "VRAMPOOL_LIMIT" or "the limit option".
  std::string limitOrigin;
  /// 0 is off.
  Size maxSplitSize = 0;
  std::uint32_t bucketsPerAlloc = kDefaultBucketsPerAlloc;
  /// Auto falls back to segments with a warning; Pages throws instead.
  Layout layout = Layout::Auto;
  /// A power of two from kMinPageSize to kMaxPageSize, or 0 for pages of several sizes, of which
  /// the resolved value is the smallest.
  Size pageSize = 0;
  /// Poisons freed memory, and checks guard bytes on free.
  bool debug = false;
  /// Whether the pool may wait for the whole of a GPU, as its last resort.
  bool deviceWaits = true;
  /// The most pinned memory for sleeping models. The rest of them goes to files in `sleepDir`.
  Size sleepLimit = 0;
  /// Whether what the process's other pools and the group's other members pin counts against it.
  bool sharedSleepLimit = false;
  std::string sleepDir = "/var/tmp";
  /// A recorder will be set, which needs the names of models.
  bool recorded = false;
};

}  // namespace vrampool
