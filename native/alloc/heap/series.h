// Keeps buffers of one size that are allocated in a row side by side.
#pragma once

#include <array>

#include "alloc/heap/heap.h"

namespace vrampool {

/// A series, such as a request's cache tensors for each layer, is mostly freed together. Best fit
/// would scatter it over the smallest free blocks, and strand a remainder in each. Side by side, it
/// leaves few remainders, and whole pages once it is freed.
class Series {
 public:
  /// Smaller buffers strand little, and larger ones would use up the blocks that large requests
  /// need.
  static bool covers(Size size) { return size > 64 * kKiB && size <= 8 * kMiB; }

  /// The latest buffer of this size, unless another size has taken its slot.
  Block*& latest(Size size) { return latest_[(size * kGoldenRatio) >> (64 - kSlotBits)]; }

  /// Whether a request continues a series. In a page that is larger than the request, the
  /// small free blocks that a series passes over would be stranded, so best fit does better there.
  static bool continues(const Heap& heap, const Block* latest, Size size) {
    if (latest == nullptr || latest->size != size || !latest->isBuffer()) return false;
    const PageTable* pages = heap.pages();
    return pages != nullptr && latest->source == Source::Heap &&
           pages->sizeOf(pages->indexOf(latest->address)) <= std::max(size, kMinPageSize);
  }
  /// The free block for the buffer that follows `latest`, or null to leave it to best fit.
  static Block* blockAfter(const Heap& heap, StreamIndex stream, SizeClass sizeClass,
                           const Block& latest);

 private:
  static constexpr unsigned kSlotBits = 6;

  std::array<Block*, 1U << kSlotBits> latest_{};
};

}  // namespace vrampool
