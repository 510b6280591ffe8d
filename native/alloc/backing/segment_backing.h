// The segments layout: separate allocations from the driver, which never merge.
#pragma once

#include <list>

#include "alloc/backing/backing.h"

namespace vrampool {

class SegmentBacking final : public Backing {
 public:
  using Backing::Backing;
  ~SegmentBacking() override;

  std::unique_ptr<DriverOperation> grow(Miss& miss, Size size, Reach reach) override;
  std::unique_ptr<DriverOperation> extend(Allowance& allowance, Size bytes,
                                          Purpose purpose) override;
  std::unique_ptr<DriverOperation> release(Size most, Destination to) override;
  std::unique_ptr<DriverOperation> trade(Miss& miss) override;

  [[nodiscard]] std::vector<const Block*> firstBlocks() const override;
  void replaceFirst(const Block* old, Block* block) override;
  [[nodiscard]] bool consistent() const override;

 private:
  class Growth;

  struct Segment {
    Block* first;
    Size size;

    [[nodiscard]] bool idle() const {
      return isFree(first) && first->stream == kIdleIndex && first->size == size;
    }
  };
  using Segments = std::list<Segment>;

  /// For the idle segments that `wanted` accepts, given their size and that of those before them.
  /// The largest come first.
  template <class Wanted>
  std::unique_ptr<DriverOperation> releaseIf(const Wanted& wanted);

  Segments segments_;
};

}  // namespace vrampool
