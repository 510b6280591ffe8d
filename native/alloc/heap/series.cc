#include "alloc/heap/series.h"

namespace vrampool {
namespace {

/// A series moves on to a block with room for this many more, or else for as many as there is.
constexpr Size kExpectedLength = 16;
/// The best fit stands if a series would fill it to within this share.
constexpr Size kRemainderShare = 32;

}  // namespace

Block* Series::blockAfter(const Heap& heap, StreamIndex stream, SizeClass sizeClass,
                          const Block& latest) {
  const Size size = latest.size;
  const auto fitFor = [&](Size count) {
    Block* large = heap.find(stream, SizeClass::Large, count * size);
    Block* own = isChunked(sizeClass) ? heap.find(stream, sizeClass, count * size) : nullptr;
    return own != nullptr && (large == nullptr || own->size <= large->size) ? own : large;
  };
  Block* best = fitFor(1);
  if (best == nullptr || best->size % size <= best->size / kRemainderShare) return best;

  Block* next = latest.next;
  const bool fits = isFree(next) && next->size >= size && next->sizeClass != SizeClass::Whole &&
                    Heap::belongsTo(next, stream);
  if (fits && next != heap.top()) return next;
  for (Size count = kExpectedLength; count > 1; count /= 2) {
    if (Block* block = fitFor(count)) return block;
  }
  return best;
}

}  // namespace vrampool
