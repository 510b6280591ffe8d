// Second mappings of pages, side by side in their own ranges. It calls no driver but to poll.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "alloc/heap/block.h"
#include "alloc/physical/mappings.h"
#include "alloc/streams/streams.h"

namespace vrampool {

struct Stitch {
  static constexpr PageIndex kUnmapped = ~PageIndex{0};

  Address address = 0;
  Size capacity = 0;  ///< Of its addresses.
  std::vector<PageIndex> pages;
  std::vector<Size> offsets{0};  ///< Of each page, and of the end.
  std::size_t mappedPages = 0;
  std::uint32_t users = 0;
  std::uint64_t lastUse = 0;
  std::vector<Stamp> work;  ///< For each stream that used it, when that use ends.

  [[nodiscard]] Size sizeOf(std::size_t position) const {
    return offsets[position + 1] - offsets[position];
  }
  /// Where a run of pages from `first` ends that covers `size`. Past the last if there is none.
  [[nodiscard]] std::size_t endFor(std::size_t first, Size size) const;
  /// Makes room, so that noteWork() cannot fail for any of the users.
  void prepareForUser() { work.reserve(work.size() + users + 1); }
  void noteWork(Stamp stamp) noexcept;
};

/// Consecutive pages of a stitch, from `first` on. Any such part can serve a buffer.
struct StitchWindow {
  Stitch* stitch;
  std::size_t first;
};

/// What the cache has let go of, for a driver operation to give back.
struct Teardown {
  Mappings aliases;
  std::vector<std::unique_ptr<Stitch>> emptied;

  void run(Device& device) const noexcept;
};

class StitchCache {
 public:
  /// By page: the free block that covers it, or null.
  using FreeBlocks = std::vector<Block*>;

  StitchCache(Device& device, const Streams& streams, const PageTable& table, const Size& limit)
      : device_(device), streams_(streams), table_(table), limit_(limit) {}

  /// Free pages in a row that cover `size`. The oldest stitch wins, so that a workload makes the
  /// same choices each time that it repeats.
  std::optional<StitchWindow> find(Size size, const FreeBlocks& freeBlockOf);
  /// The longest free end of a stitch that has room to grow to `size`. A buffer that grows by
  /// copying comes back to the stitch that it left, and only the new pages have to be mapped.
  [[nodiscard]] std::optional<StitchWindow> findStart(Size size,
                                                      const FreeBlocks& freeBlockOf) const;

  /// Makes room, so that the next two cannot fail.
  void prepare(Stitch& stitch, std::size_t morePages);
  void add(std::unique_ptr<Stitch> stitch) noexcept { stitches_.push_back(std::move(stitch)); }
  void noteMapped(Stitch& stitch, const std::vector<PageIndex>& pages) noexcept;

  /// Drops the least recently used stitches that nothing uses: all, or down to the bound.
  Teardown evict(bool all);
  /// Drops every alias of the pages that `leaving` marks, which have no pending work.
  Teardown dropAliases(const std::vector<bool>& leaving);
  /// Unmaps everything, for a closing pool.
  void clear() noexcept;

  /// True, once, when work that is not known to be done has kept the cache far over its bound.
  bool takeStuck() { return std::exchange(stuck_, false); }
  [[nodiscard]] std::size_t size() const { return stitches_.size(); }
  [[nodiscard]] bool consistent() const;

  /// A driver operation is mapping or unmapping aliases, so no other may.
  bool remapping = false;

 private:
  /// A stitch as it was made, or as an extension left it.
  struct Version {
    Stitch* stitch;
    std::size_t length;
  };
  struct Load {
    std::size_t versions;
    std::size_t pages;
    Size bytes;
  };

  [[nodiscard]] Load load() const { return {versions_.size(), mappedPages_, mappedBytes_}; }
  [[nodiscard]] bool exceeds(const Load& load, std::size_t factor) const;
  /// Drops the pages of these stitches that `leaves` accepts.
  template <class Stitches, class Leaves>
  Teardown drop(const Stitches& stitches, const Leaves& leaves);

  Device& device_;
  const Streams& streams_;
  const PageTable& table_;
  const Size& limit_;  ///< The pool's, which may change.
  std::size_t mappedPages_ = 0;
  Size mappedBytes_ = 0;
  std::uint64_t clock_ = 0;
  bool stuck_ = false;
  std::vector<std::unique_ptr<Stitch>> stitches_;
  std::vector<Version> versions_;  ///< Oldest first.
};

}  // namespace vrampool
