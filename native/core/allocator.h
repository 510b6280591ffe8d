// Where a request is placed. The fast path is here; allocator.cc has what follows a miss.
#pragma once

#include <memory>

#include "core/backing.h"
#include "core/handover.h"
#include "core/holds.h"
#include "core/slabs.h"

namespace vrampool {

/// A kept block serves requests that are less than this much smaller.
constexpr Size kWholeSlack = 20 * kMiB;

/// One try at a request that missed.
struct Miss {
  Size size;
  Stream& stream;       ///< The idle stream, if the real one is unknown.
  StreamHandle handle;  ///< Valid during this call, even for a foreign stream.
  /// Whether the caller can wait for the whole device, outside the lock, and then try again.
  bool mayFence;
  bool wantsFence = false;
};

class Allocator {
 public:
  /// `config` is resolved.
  Allocator(Device& device, const PoolConfig& config);

  /// Serves a request from cached memory, or returns null. Makes no driver call.
  Block* hit(Stream& stream, Size size) {
    base.records.ensure(kRecordsPerHit);
    if (size > largestBucket_ || stream.slot == kIdleSlot) return place(stream, size, kChunkSize);
    Block* bucket = slabs.take(stream, size);
    return bucket != nullptr ? bucket : takeFromNewSlab(stream, size);
  }

  /// Tries everything else. Returns null if that is not enough, or if it wants a fence.
  Block* miss(Miss& miss);

  /// Takes back a buffer's memory, which the queued work of `stream` may still use.
  void recycle(Block* block, Stream& stream) noexcept {
    base.streams[block->slot].users--;
    if (block->source == Source::Heap && block->size < wholeFrom_) {
      base.heap.give(block, stream);
    } else if (block->source == Source::Slab) {
      slabs.give(block, stream);
    } else {
      recycleUnusual(block, stream);
    }
  }

  /// Gives idle memory back to the device, while at least `keep` is left.
  void release(Size keep);
  /// Whether a foreign stream holds memory that only a fence can show to be idle.
  [[nodiscard]] bool foreignHoldsMemory() const;
  /// Makes vacant the slots of closed and foreign streams that nothing refers to any more.
  void vacateStreams();

  Foundation base;
  Slabs slabs;
  Holds holds;
  std::unique_ptr<Backing> backing;

 private:
  static constexpr std::size_t kRecordsPerHit = 3;
  static constexpr Size kNever = ~Size{0};

  /// Best fit. A small request opens a chunk only in a hole of at least `chunk`.
  Block* place(Stream& stream, Size size, Size chunk) {
    Heap& heap = base.heap;
    Block* block = nullptr;
    if (size <= kLargestSmall) {
      if (Block* hole = heap.find(stream, Zone::Small, size)) {
        block = heap.take(hole, size);
      } else if ((hole = findLarge(stream, chunk)) != nullptr) {
        block = heap.takeInto(Zone::Small, hole, kChunkSize, size);
      }
    } else {
      if (size + kWholeSlack > wholeFrom_) block = takeWhole(stream, size);
      Block* hole = block == nullptr ? findLarge(stream, size) : nullptr;
      if (hole != nullptr) block = heap.take(hole, size);
    }
    if (block != nullptr) block->source = Source::Heap;
    return block;
  }

  Block* findLarge(const Stream& stream, Size size) const {
    if (Block* hole = base.heap.find(stream, Zone::Large, size)) return hole;
    Block* top = base.heap.top();
    return Heap::usable(top, stream.slot) && top->size >= size ? top : nullptr;
  }

  [[nodiscard]] Size wholeThreshold() const;
  Block* takeFromNewSlab(Stream& stream, Size size);
  Block* takeWhole(Stream& stream, Size size);
  void recycleUnusual(Block* block, Stream& stream) noexcept;

  Block* squeeze(const Miss& miss);
  Block* squeezeOrGrow(const Miss& miss);
  Block* underPressure(Miss& miss);
  Block* giveUpWholeBlocks(const Miss& miss);
  Block* lastResort(Miss& miss);
  void collect(const Stream& taker, Reach reach);
  void borrow(const Miss& miss, Reach reach);
  void dissolve(Zone zone);

  const PoolConfig& config_;
  Handover handover_;
  Size largestBucket_;
  Size wholeFrom_;  ///< Freed blocks from this size on are kept whole.
  bool tradedSegments_ = false;
};

}  // namespace vrampool
