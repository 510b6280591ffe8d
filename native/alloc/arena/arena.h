// An address range with its heap, slabs and stitches. The path of a hit is here, and what follows
// a miss is in arena.cc.
#pragma once

#include <memory>

#include "alloc/backing/page_backing.h"
#include "alloc/heap/deferrals.h"
#include "alloc/heap/series.h"
#include "alloc/heap/slabs.h"

namespace vrampool {

/// Finds out whether the miss's stream is capturing. Throws if that had to be declared.
void noticeCapture(Device& device, Miss& miss);
[[noreturn]] void refuseUndeclaredCapture();

class Arena {
 public:
  struct Options {
    const Size& limit;
    Size maxSplitSize;  ///< 0 is off.
    std::uint32_t bucketsPerAlloc;
    bool ofModel = false;
  };

  /// What its free memory could serve, whichever streams have it now.
  struct Capacity {
    Size largestRequest;  ///< The largest that the steps after a miss would serve.
    Size wholeBytes;  ///< In pages or segments that are wholly free, or would be under pressure.
  };

  /// `range` is for the pages layout. The caller keeps it if this throws.
  Arena(RecordTable& records, Streams& streams, PageStore& store, const Options& options,
        AddressRange&& range);

  /// To be called before the table of streams grows to `count`.
  void prepareStreams(std::size_t count);

  /// Serves a request from cached memory, or returns null. Makes no driver call.
  Block* hit(Stream& stream, Size size) {
    const bool mayPoll = (pressed_ || stream.users == 0) && streams_.several();
    return mayPoll && shouldPollFirst(stream, size) ? nullptr : takeCached(stream, size);
  }
  /// Tries everything else. Makes no driver call that can block.
  Answer miss(Miss& miss);

  /// Makes a block from hit() or miss() a buffer of `stream`.
  void makePending(Block* block, Stream& stream) noexcept {
    block->state = BlockState::Pending;
    block->stream = stream.index;
    block->use.tracked = false;
    block->use.suballocation = 0;
    stream.users++;
    inUse_[sizeClassOf(block->size)] += block->size;
  }
  /// Takes back a buffer's memory, as soon as nothing defers that.
  void takeBack(Block* block) noexcept {
    if (!block->use.tracked || deferrals.defer(block)) recycle(block, streams_[block->stream]);
  }
  /// The same where no work can be using it.
  void takeBackIdle(Block* block) noexcept;
  void endInFlightUse(Block* block) noexcept;
  /// Recycles the deferred buffers whose streams are done with them.
  void collectDeferred();

  /// Merges all the idle memory that could be released.
  void gatherIdle();
  /// Gives up to `most` of the idle memory back.
  std::unique_ptr<DriverOperation> release(Size most, Destination to);
  /// Whether a foreign stream has memory that only a fence can show to be idle.
  [[nodiscard]] bool foreignHasMemory() const;
  /// Makes the free blocks of a stream that has no work left idle. True if it then has none.
  bool takeOverFrom(Stream& stream);

  /// `growth` is what the store could add, and `owed` the whole bytes that must go back before any
  /// can be traded. The heap's counters answer for free blocks that stand alone, so the time goes
  /// by the seams and the waiting buffers, and not by the free blocks.
  Capacity capacity(Size growth = 0, Size owed = 0);
  /// What the free blocks would have in whole pages, if all pages were of this size.
  [[nodiscard]] Size wholeBytesWith(Size pageSize) const;
  /// The free bytes in a used page that new pages would join.
  [[nodiscard]] Size slack() const {
    const Block* top = store_.segments() ? nullptr : heap.top();
    return isFree(top) ? top->size - heap.wholeBytesIn(*top) : 0;
  }

  /// In the pages layout.
  [[nodiscard]] PageBacking& pages() const { return static_cast<PageBacking&>(*backing); }

  Heap heap;
  Slabs slabs;
  Deferrals deferrals;
  std::unique_ptr<Backing> backing;

 private:
  static constexpr std::size_t kRecordsPerHit = 3;
  static constexpr Size kNever = ~Size{0};
  static constexpr Size kLargestSmall = kMiB;
  static constexpr Size kLargestMedium = 4 * kMiB;
  /// A chunk is this share of what its size class has in use, once that makes it worth the while.
  static constexpr Size kChunkShare = 16;
  static constexpr Size kLeastInChunk = 8;
  /// A kept block serves requests that are less than this much smaller.
  static constexpr Size kWholeSlack = 20 * kMiB;

  static SizeClass sizeClassOf(Size size) {
    if (size <= kLargestSmall) return SizeClass::Small;
    return size <= kLargestMedium ? SizeClass::Medium : SizeClass::Large;
  }

  /// What a request of this size takes from a large free block. Chunks grow with their size class,
  /// so that a size class that has much pins few pages, and one that has little wastes little.
  [[nodiscard]] Size chunkFor(Size size) const {
    const SizeClass sizeClass = sizeClassOf(size);
    if (sizeClass == SizeClass::Large) return size;
    const Size share = std::min(inUse_[sizeClass] / kChunkShare, largestChunk_);
    const Size least = sizeClass == SizeClass::Small ? kMinPageSize : size;
    return share < kLeastInChunk * least ? least : roundDown(share, size);
  }

  Block* takeCached(Stream& stream, Size size) {
    heap.prepare(kRecordsPerHit);
    if (!fitsBucket(stream, size)) return place(stream, size, false);
    Slab* slab = slabs.withRoom(stream.index, size);
    return slab != nullptr ? slabs.take(slab) : takeFromNewSlab(stream, size);
  }
  [[nodiscard]] bool fitsBucket(const Stream& stream, Size size) const {
    return size <= largestBucket_ && stream.index != kIdleIndex;
  }

  Block* place(Stream& stream, Size size, bool squeezing) {
    if (size + kWholeSlack > wholeFrom_ && size > kLargestSmall) {
      if (Block* kept = takeWhole(stream, size)) return kept;
    }
    Block* unused = nullptr;
    Block*& latest = Series::covers(size) ? series_.latest(size) : unused;
    Block* next = Series::continues(heap, latest, size)
                      ? Series::blockAfter(heap, stream.index, sizeClassOf(size), *latest)
                      : nullptr;
    Block* block = next != nullptr ? heap.take(next, size) : takeBestFit(stream, size, squeezing);
    if (block != nullptr) latest = block;
    return block;
  }

  /// A chunk opens in the smallest large free block that fits the request, which uses up slivers,
  /// or else in a top that fits the chunk, unless the request is `squeezing` in.
  Block* takeBestFit(Stream& stream, Size size, bool squeezing) {
    const SizeClass sizeClass = sizeClassOf(size);
    Block* own = isChunked(sizeClass) ? heap.find(stream.index, sizeClass, size) : nullptr;
    if (own != nullptr && sizeClass == SizeClass::Small) return heap.take(own, size);
    Block* freeBlock = heap.find(stream.index, SizeClass::Large, size);
    if (own != nullptr && (freeBlock == nullptr || own->size <= freeBlock->size))
      return heap.take(own, size);

    // A medium request would spoil only a free block that is larger than its chunk.
    if (freeBlock != nullptr && sizeClass != SizeClass::Small &&
        freeBlock->size < kLeastInChunk * size)
      return heap.take(freeBlock, size);
    const Size chunk = chunkFor(size);
    if (freeBlock == nullptr) {
      freeBlock = heap.top();
      const Size least = squeezing ? size : chunk;
      if (!Heap::usable(freeBlock, stream.index) || freeBlock->size < least) return nullptr;
    }
    const bool opens = sizeClass == SizeClass::Small || (chunk > size && freeBlock->size >= chunk);
    return opens ? heap.takeFromNewChunk(freeBlock, stream.index, sizeClass, chunk, size)
                 : heap.take(freeBlock, size);
  }

  /// Takes back memory that the queued work of `stream` may still use.
  void recycle(Block* block, Stream& stream) noexcept {
    streams_[block->stream].users--;
    inUse_[sizeClassOf(block->size)] -= block->size;
    store_.noteFree(block->size);
    if (block->source == Source::Heap && block->size < wholeFrom_) {
      heap.give(block, stream);
    } else if (block->source == Source::Slab) {
      slabs.give(block);
    } else {
      recycleUnusual(block, stream);
    }
  }

  [[nodiscard]] Size wholeThreshold() const;
  [[nodiscard]] bool shouldPollFirst(const Stream& stream, Size size) const;
  Block* takeFromNewSlab(Stream& stream, Size size);
  Block* takeWhole(Stream& stream, Size size);
  void recycleUnusual(Block* block, Stream& stream) noexcept;

  // The steps after a miss.
  Answer stopIfHopeless(Miss& miss);
  Answer takeWhatOthersFinished(Miss& miss);
  Answer fenceForeignStreams(Miss& miss);
  Answer squeezeIntoReserve(Miss& miss);
  Answer grow(Miss& miss);
  Answer squeezeOrGrow(Miss& miss);
  Answer giveUpWholeBlocks(Miss& miss);
  Answer borrowOneBlock(Miss& miss);
  Answer joinLargeBlocks(Miss& miss);
  Answer joinAllBlocks(Miss& miss);
  Answer tradeSegments(Miss& miss);
  Answer fenceBusyMemory(Miss& miss);
  Answer askDeviceAgain(Miss& miss);

  Block* squeeze(const Miss& miss);
  Answer borrowAndJoin(Miss& miss, Reach reach);
  Answer waitForWork(Miss& miss, bool lastResort);
  void stopKeepingWhole();
  void dissolveSlabsFor(Size size);
  void collect(const Stream& taker, Reach reach);
  void borrow(const Miss& miss, Reach reach);

  Streams& streams_;
  PageStore& store_;
  const Options options_;
  Handover handover_;
  Series series_;
  const Size largestBucket_;
  const Size largestChunk_;
  Size wholeFrom_;  ///< Freed blocks from this size on are kept whole.
  BySizeClass<Size> inUse_{};
  bool pressed_ = false;  ///< Growth has failed since memory was last released.
};

}  // namespace vrampool
