// Joins wholly free pages into one buffer.
#pragma once

#include "alloc/backing/backing.h"
#include "alloc/backing/stitch_cache.h"

namespace vrampool {

class Stitcher {
 public:
  Stitcher(Heap& heap, const PageTable& table, Device& device, const Size& limit)
      : heap_(heap), table_(table), device_(device), cache_(device, heap.streams(), table, limit) {}

  /// Finds the wholly free pages that the stream may use at once, and returns their bytes.
  Size survey(StreamIndex stream);
  /// Makes a buffer from the pages of the latest survey, which found enough, or else asks for the
  /// stitch that the next try will find.
  Answer join(Miss& miss);
  void unjoin(Block* buffer, Stream& stream) noexcept;

  StitchCache& cache() { return cache_; }
  [[nodiscard]] const StitchCache& cache() const { return cache_; }

 private:
  class Stitching;

  /// Pages side by side in one free block.
  struct Run {
    Address address;
    Size size;
    Block* freeBlock;
    Size offset = 0;  ///< From the first page that was gathered.
  };

  /// Free pages for `size`, or none. A stitch must not have a page twice, so its own are excluded.
  [[nodiscard]] std::vector<PageIndex> choosePages(Size size,
                                                   const std::vector<PageIndex>& excluded) const;
  /// Adds a free page to `runs_`.
  void gather(PageIndex page);
  /// Takes `runs_` out of the heap, and passes each block with its offset to `use`. Needs two
  /// records a run.
  template <class Use>
  void takeGathered(const Use& use);
  Block* takeWindow(const StitchWindow& window, Size size);

  Heap& heap_;
  const PageTable& table_;
  Device& device_;
  StitchCache cache_;
  // Working space, kept so that reusing a stitch allocates nothing.
  StitchCache::FreeBlocks freeBlockOf_;
  std::vector<PageIndex> freePages_;  ///< Those with a free block in `freeBlockOf_`.
  std::vector<Run> runs_;
};

}  // namespace vrampool
