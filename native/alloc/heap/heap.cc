#include "alloc/heap/heap.h"

namespace vrampool {

void Heap::catchUp(std::size_t records) {
  count();
  const std::size_t most = records_.sizeWithSpare(records);
  if (uncounted_.capacity() < most) uncounted_.reserve(2 * most);
  records_.ensure(records);
}

Block* Heap::takeAt(Block* freeBlock, Address address, Size size) {
  if (address == freeBlock->address) return take(freeBlock, size);
  unlink(freeBlock);
  Block* block = split(freeBlock, address - freeBlock->address);
  link(freeBlock);
  link(block);
  return take(block, size);
}

Block* Heap::takeFromNewChunk(Block* freeBlock, StreamIndex stream, SizeClass sizeClass, Size chunk,
                              Size size) {
  chunks_[sizeClass] = chunk;
  Block* block = take(freeBlock, std::min(freeBlock->size, chunk));
  block->sizeClass = sizeClass;
  block->stream = stream;
  return takeFront(merge(block), size);
}

Block* Heap::takeFromWhole(Block* kept, Size size) {
  unlink(kept);
  kept->sizeClass = SizeClass::Large;
  return takeFront(kept, size);
}

Block* Heap::takeFront(Block* block, Size size) {
  block->state = BlockState::Taken;
  block->source = Source::Heap;
  if (block->size > size) {
    Block* rest = split(block, size);
    giveAs(rest, rest->stream, rest->free.pending);
  }
  return block;
}

Block* Heap::claim(Block* taken) {
  taken->state = BlockState::Claimed;
  streams_[taken->stream].users++;
  return taken;
}

void Heap::unclaim(Block* block) {
  streams_[block->stream].users--;
  giveAs(block, block->stream, block->free.pending);
}

void Heap::giveWhole(Block* block, Stream& stream, Size slack) {
  Pending pending{stream.stamp(), block->address, block->end()};
  if (usable(block->next, stream.index) && block->next->size < slack && block->next != top()) {
    unlink(block->next);
    pending.add(block->next->free.pending);
    absorbNext(block);
  }
  block->sizeClass = SizeClass::Whole;
  giveAs(block, stream.index, pending);
}

void Heap::dissolve(SizeClass sizeClass) {
  for (const auto& stream : streams_) {
    while (Block* block = bins(stream->index, sizeClass).bestFit(kAlignment)) {
      reassign(block, block->stream, SizeClass::Large, block->free.pending);
    }
  }
}

bool Heap::hasBlocks(StreamIndex stream) const {
  const auto filled = [&](SizeClass sizeClass) { return !bins(stream, sizeClass).empty(); };
  return std::any_of(kSizeClasses.begin(), kSizeClasses.end(), filled) ||
         (top() != nullptr && top()->stream == stream);
}

void Heap::count() {
  auto kept = uncounted_.begin();
  for (Block* block : uncounted_) {
    block->uncounted = isFree(block) && (isFree(block->prev) || isFree(block->next));
    if (block->uncounted) {
      *kept++ = block;
    } else if (isFree(block)) {
      countedBytes_ += wholeBytesIn(*block);
    }
  }
  uncounted_.erase(kept, uncounted_.end());
  countAt_ = 2 * uncounted_.size() + kCountEvery;
}

Size Heap::wholeBytes() {
  count();
  Size bytes = countedBytes_;
  for (const Block* block : uncounted_) bytes += wholeBytesIn(*block);
  return bytes;
}

}  // namespace vrampool
