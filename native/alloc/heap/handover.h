// Moving free memory from one stream to another, safely.
#pragma once

#include <vector>

#include "alloc/heap/heap.h"

namespace vrampool {

/// How many of a stream's free blocks a step looks at.
enum class Reach : std::uint8_t {
  Largest,  ///< Those of half a page or more, and a fixed number besides. This bounds a miss.
  All,
};

class Handover {
 public:
  Handover(Heap& heap, Size pageSize) : heap_(heap), pageSize_(pageSize) {}

  /// Polls the other streams and makes idle what they are done with. It merges with the blocks of
  /// `taker`, which may be the idle stream.
  void collect(const Stream& taker, Reach reach);
  /// The same for one stream.
  void collectFrom(Stream& owner, const Stream& taker, Reach reach);

  /// Makes `taker` wait on the device for one stream whose block fits, and gives it that block.
  bool borrowFit(Stream& taker, StreamHandle handle, SizeClass sizeClass, Size size);
  /// Makes it wait for every stream that can be waited for, and gives it their blocks.
  void borrow(Stream& taker, StreamHandle handle, Reach reach);

  /// Whether a foreign stream, whose progress only a fence shows, has a block that fits.
  [[nodiscard]] bool foreignHasFit(const Stream& taker, SizeClass sizeClass, Size size) const;

 private:
  [[nodiscard]] Block* fitIn(const Stream& owner, SizeClass sizeClass, Size size) const;
  /// Calls `move` for the owner's free blocks within reach. It may change the heap_.
  template <class Move>
  void forBlocks(const Stream& owner, Reach reach, const Move& move);
  void settle(Block* block, const Stream& owner, const Stream& taker);
  void makeIdle(Block* block, const Stream& taker);
  void lend(Block* block, Stream& taker);

  Heap& heap_;
  Size pageSize_;
  std::vector<Block*> blocks_;  ///< Working space.
};

}  // namespace vrampool
