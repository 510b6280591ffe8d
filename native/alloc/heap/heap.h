// Best fit with coalescing, over the memory that a backing provides.
#pragma once

#include <vector>

#include "alloc/heap/bins.h"
#include "alloc/heap/page_table.h"
#include "alloc/heap/records.h"
#include "alloc/streams/streams.h"

namespace vrampool {

/// Each free block lies in the bins of the stream that may still be using it, or in the idle bins.
/// The exception is the top, the free block at which the pages layout grows. It is taken last,
/// whatever its size, so a workload is placed the same way however much is mapped already.
///
/// Nothing here fails: callers prepare() the records that a split takes.
class Heap {
 public:
  Heap(RecordTable& records, Streams& streams) : records_(records), streams_(streams) {}

  [[nodiscard]] Records& records() { return records_; }
  [[nodiscard]] Streams& streams() const { return streams_; }
  /// Null in the segments layout.
  [[nodiscard]] const PageTable* pages() const { return pages_; }

  /// Makes the heap one range with these pages. `frontier` is the unmapped range that follows the
  /// top.
  void usePages(const PageTable& pages, Block& frontier) {
    pages_ = &pages;
    frontier_ = &frontier;
  }
  void prepareStreams(std::size_t count) { bins_.resize(std::max(bins_.size(), count)); }
  void prepare(std::size_t records) {
    if (records_.spare() < records || uncounted_.size() > countAt_) catchUp(records);
  }

  [[nodiscard]] const Bins& bins(StreamIndex stream, SizeClass sizeClass) const {
    return bins_[stream][sizeClass];
  }

  /// The best fit among the stream's own and the idle blocks, the top aside.
  [[nodiscard]] Block* find(StreamIndex stream, SizeClass sizeClass, Size size) const {
    Block* own = bins(stream, sizeClass).empty() ? nullptr : bins(stream, sizeClass).bestFit(size);
    if (bins(kIdleIndex, sizeClass).empty()) return own;
    Block* idle = bins(kIdleIndex, sizeClass).bestFit(size);
    return own == nullptr || (idle != nullptr && idle->size < own->size) ? idle : own;
  }

  [[nodiscard]] Block* top() const {
    Block* last = frontier_->prev;
    return isFree(last) && last->bin == Block::kNoBin ? last : nullptr;
  }

  static bool belongsTo(const Block* block, StreamIndex stream) {
    return block->stream == stream || block->stream == kIdleIndex;
  }
  /// Whether this is a large free block that work on `stream` may use at once.
  static bool usable(const Block* block, StreamIndex stream) {
    return isFree(block) && block->sizeClass == SizeClass::Large && belongsTo(block, stream);
  }

  /// Takes the front of a free block. Needs one record.
  Block* take(Block* freeBlock, Size size) {
    unlink(freeBlock);
    if (freeBlock->size > size) link(split(freeBlock, size));
    freeBlock->state = BlockState::Taken;
    freeBlock->source = Source::Heap;
    return freeBlock;
  }
  /// Takes any part of a free block. What lies before that part keeps the record. Needs two.
  Block* takeAt(Block* freeBlock, Address address, Size size);
  /// Moves up to `chunk` bytes from the front of a large free block to a size class, where they
  /// join what is left of the chunk before them, and takes `size` of that. Needs two.
  Block* takeFromNewChunk(Block* freeBlock, StreamIndex stream, SizeClass sizeClass, Size chunk,
                          Size size);
  /// Takes the front of a block that was kept whole. The rest is an ordinary block. Needs one.
  Block* takeFromWhole(Block* kept, Size size);

  /// Sets aside a block that was just taken, until unclaim() frees it as it was.
  Block* claim(Block* taken);
  void unclaim(Block* block);

  /// Frees a block that the stream's queued work may still use.
  void give(Block* block, Stream& stream) {
    if (uncounted_.size() > countAt_) count();
    giveAs(block, stream.index, {stream.stamp(), block->address, block->end()});
  }
  /// Frees a block into the bins of `stream`, and returns what it merged into.
  Block* giveAs(Block* block, StreamIndex stream, const Pending& pending) {
    block->state = BlockState::Free;
    block->stream = stream;
    block->free.pending = pending;
    if (block->sizeClass != SizeClass::Whole) block = merge(block);
    if (isChunked(block->sizeClass) && leavesChunk(block)) {
      block->sizeClass = SizeClass::Large;
      block = merge(block);
    }
    link(block);
    return block;
  }
  /// Frees a block without letting it merge, except with a remainder of less than `slack`.
  void giveWhole(Block* block, Stream& stream, Size slack);

  /// Moves a free block to other bins, where it may merge.
  Block* reassign(Block* block, StreamIndex stream, SizeClass sizeClass, Pending pending) {
    unlink(block);
    block->sizeClass = sizeClass;
    return giveAs(block, stream, pending);
  }
  /// Makes every free block of the size class an ordinary one.
  void dissolve(SizeClass sizeClass);

  /// Cuts a block that is in no bin after `size` bytes, and returns the rest. Needs one record.
  Block* split(Block* block, Size size) {
    Block* rest = records_.take();
    rest->address = block->address + size;
    rest->size = block->size - size;
    rest->prev = block;
    rest->next = block->next;
    rest->stream = block->stream;
    rest->state = block->state;
    rest->sizeClass = block->sizeClass;
    rest->free.pending = block->free.pending;
    if (rest->next != nullptr) rest->next->prev = rest;
    block->next = rest;
    block->size = size;
    return rest;
  }
  /// Extends a block over the next one. Neither may be in a bin.
  void absorbNext(Block* block) {
    Block* next = block->next;
    block->size += next->size;
    block->next = next->next;
    if (block->next != nullptr) block->next->prev = block;
    records_.recycle(next);
  }

  void link(Block* block) {
    if (!block->uncounted) noteChange(block);
    if (block->next == frontier_ && block->sizeClass == SizeClass::Large) {
      block->bin = Block::kNoBin;
    } else {
      bins_[block->stream][block->sizeClass].insert(block);
    }
  }
  void unlink(Block* block) {
    if (!block->uncounted) {
      countedBytes_ -= wholeBytesIn(*block);
      noteChange(block);
    }
    if (block->bin != Block::kNoBin) bins_[block->stream][block->sizeClass].remove(block);
  }

  /// Visits the stream's free blocks of one size class: the top, then from the largest down while
  /// `visit` returns true. The heap must not change meanwhile.
  template <class Visit>
  void descend(StreamIndex stream, SizeClass sizeClass, const Visit& visit) const {
    Block* last = top();
    if (sizeClass == SizeClass::Large && last != nullptr && last->stream == stream) visit(last);
    bins(stream, sizeClass).descend(visit);
  }
  /// The same for each stream and size class in turn.
  template <class Visit>
  void descendAll(const Visit& visit) const {
    for (const auto& stream : streams_) {
      for (const SizeClass sizeClass : kSizeClasses) descend(stream->index, sizeClass, visit);
    }
  }

  [[nodiscard]] bool hasBlocks(StreamIndex stream) const;

  /// The pages or segments that lie wholly within one free block.
  Size wholeBytes();
  [[nodiscard]] Size wholeBytesIn(const Block& block) const {
    if (pages_ != nullptr) return pages_->wholeBytes(block.address, block.end());
    return block.prev == nullptr && block.next == nullptr ? block.size : 0;
  }
  /// One side or both of each place where free blocks of different streams or size classes touch.
  const std::vector<Block*>& seams() {
    count();
    return uncounted_;
  }

 private:
  static bool merges(const Block* block, const Block* neighbour) {
    return isFree(neighbour) && neighbour->sizeClass == block->sizeClass &&
           belongsTo(neighbour, block->stream);
  }
  bool leavesChunk(const Block* block) const {
    const auto alike = [&](const Block* b) {
      return b != nullptr && b->sizeClass == block->sizeClass;
    };
    return block->size >= chunks_[block->sizeClass] || !(alike(block->prev) || alike(block->next));
  }

  void catchUp(std::size_t records);
  void noteChange(Block* block) {
    block->uncounted = true;
    uncounted_.push_back(block);
  }
  /// Adds the changed blocks to `countedBytes_`, except at seams. Every free block must be linked.
  void count();
  /// Takes the front of a block that is in no bin, and frees the rest.
  Block* takeFront(Block* block, Size size);

  /// The lowest record survives, so a segment's first record is always the same.
  Block* merge(Block* block) {
    while (merges(block, block->next)) {
      unlink(block->next);
      block->free.pending.add(block->next->free.pending);
      absorbNext(block);
    }
    while (merges(block, block->prev)) {
      Block* prev = block->prev;
      unlink(prev);
      prev->stream = block->stream;
      prev->free.pending.add(block->free.pending);
      absorbNext(prev);
      block = prev;
    }
    return block;
  }

  Records records_;
  Streams& streams_;
  std::vector<BySizeClass<Bins>> bins_;  ///< By stream.
  const PageTable* pages_ = nullptr;
  Block noFrontier_{};
  Block* frontier_ = &noFrontier_;
  BySizeClass<Size> chunks_{};  ///< The size of each size class's latest chunk.
  // A hit mostly changes records that it has changed before, so counting them now and then costs it
  // next to nothing.
  static constexpr std::size_t kCountEvery = 512;
  Size countedBytes_ = 0;
  std::vector<Block*> uncounted_;  ///< Has room for every record.
  std::size_t countAt_ = kCountEvery;
};

}  // namespace vrampool
