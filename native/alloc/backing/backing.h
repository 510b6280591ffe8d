// What the two layouts have in common: putting the store's memory in a heap, and taking it out.
#pragma once

#include <memory>
#include <vector>

#include "alloc/heap/handover.h"
#include "alloc/physical/page_store.h"

namespace vrampool {

/// A request that the cache did not serve, and what has been tried for it.
struct Miss {
  explicit Miss(Allowance& allowance) : allowance(allowance) {}

  Allowance& allowance;
  Size size = 0;
  Stream* stream = nullptr;  ///< The idle stream, if the real one is unknown.
  StreamHandle handle = 0;   ///< Valid during this call, even for a foreign stream.
  int fences = 0;
  int trades = 0;
  int failedStitches = 0;
  bool refusedBefore = false;  ///< The device had refused the pool before this call.
  bool looked = false;         ///< This call has asked the device for its free memory.
  bool capturing = false;   ///< The stream is capturing a graph, or is ordered against one that is.
  bool lastResort = false;  ///< All else has failed, so it may fence.

  /// Whether the stream can be made to wait for another on the device.
  [[nodiscard]] bool canFollow() const { return stream->index != kIdleIndex && !capturing; }
  /// The pages were there, but the device would not map them again even with the cache dropped.
  [[nodiscard]] bool mappingRefused() const { return failedStitches > 1; }
};

/// What a step makes of a miss: memory, or a driver operation to execute before the next try. With
/// neither, the next step has its turn, unless this one knows that none can help.
struct Answer {
  Answer() = default;
  Answer(Block* block) : block(block) {}  // NOLINT(*-explicit-*)
  Answer(std::unique_ptr<DriverOperation> operation)
      : operation(std::move(operation)) {}  // NOLINT(*-explicit-*)
  static Answer notNow() {
    Answer answer;
    answer.last = true;
    return answer;
  }
  explicit operator bool() const { return block != nullptr || operation != nullptr || last; }

  Block* block = nullptr;
  std::unique_ptr<DriverOperation> operation;
  bool last = false;
};

/// A method that returns a driver operation returns null where it can do nothing.
class Backing {
 public:
  Backing(Heap& heap, PageStore& store) : heap_(heap), store_(store) {}
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  /// Adds pages to make a large free block of at least `size` that the miss's stream may use.
  virtual std::unique_ptr<DriverOperation> grow(Miss& miss, Size size, Reach reach) = 0;
  /// Adds exactly `bytes`, a multiple of the smallest page, as free memory.
  virtual std::unique_ptr<DriverOperation> extend(Allowance& allowance, Size bytes,
                                                  Purpose purpose) = 0;
  /// Gives up to `most` of the idle memory back. Not while remapping().
  virtual std::unique_ptr<DriverOperation> release(Size most, Destination to) = 0;
  /// Gives idle memory back so that growth can serve the miss, if that helps in this layout.
  virtual std::unique_ptr<DriverOperation> trade(Miss& /*miss*/) { return nullptr; }
  /// Makes a buffer out of scattered free memory, if the layout can.
  virtual Answer join(Miss& /*miss*/) { return {}; }
  /// Frees a buffer that join() made.
  virtual void unjoin(Block* /*buffer*/, Stream& /*stream*/) noexcept {}

  /// Whether a stitch is being mapped or pages are being unmapped, which happen one at a time.
  [[nodiscard]] virtual bool remapping() const { return false; }
  /// True, once, when only a device-wide wait would let the layout tidy up.
  virtual bool takeFenceRequest() { return false; }

  /// The first block of each list of neighbours.
  [[nodiscard]] virtual std::vector<const Block*> firstBlocks() const = 0;
  /// Another record now describes the first bytes of a block, which may have been one of those.
  virtual void replaceFirst(const Block* /*old*/, Block* /*block*/) {}
  /// The frontier, and the unmapped ranges that would take all but two pages of `growth`.
  [[nodiscard]] virtual std::vector<const Block*> unmappedRanges(Size /*growth*/) const {
    return {};
  }
  [[nodiscard]] virtual std::uint64_t stitchCount() const { return 0; }
  /// Whether the layout's own tables agree with the blocks.
  [[nodiscard]] virtual bool consistent() const = 0;

 protected:
  Heap& heap_;
  PageStore& store_;
};

}  // namespace vrampool
