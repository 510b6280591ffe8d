// The pages layout: one address range, in which all free neighbours merge.
#pragma once

#include "alloc/backing/stitcher.h"
#include "alloc/physical/address_range.h"

namespace vrampool {

/// The arena's addresses are one list of blocks, which includes the unmapped ranges. The last of
/// those, the frontier, is always there, even when it is empty.
class PageBacking final : public Backing {
 public:
  /// A model's pages must be able to leave, so they are never stitched.
  PageBacking(Heap& heap, PageStore& store, AddressRange&& range, const Size& limit, bool ofModel);
  ~PageBacking() override;

  std::unique_ptr<DriverOperation> grow(Miss& miss, Size size, Reach reach) override;
  std::unique_ptr<DriverOperation> extend(Allowance& allowance, Size bytes,
                                          Purpose purpose) override;
  std::unique_ptr<DriverOperation> release(Size most, Destination to) override;
  Answer join(Miss& miss) override;
  void unjoin(Block* buffer, Stream& stream) noexcept override { stitcher_.unjoin(buffer, stream); }

  /// Evicts the pages between two addresses. Their blocks stay in the heap as they are.
  std::unique_ptr<DriverOperation> evict(Address begin, Address end, Destination to);
  /// Maps pages there again, with undefined contents. The store must have room.
  std::unique_ptr<DriverOperation> restore(Address begin, Address end);
  [[nodiscard]] Size evictedBytes(Address begin, Address end) const;
  [[nodiscard]] Size evictedBytes() const { return evicted_; }
  /// The size of all its pages, evicted ones included.
  [[nodiscard]] Size bytes() const { return bytes_; }
  [[nodiscard]] const Block* first() const { return head_.next; }
  [[nodiscard]] Address end() const { return frontier_.address; }
  [[nodiscard]] const AddressRange& range() const { return range_; }

  [[nodiscard]] bool remapping() const override { return stitcher_.cache().remapping; }
  bool takeFenceRequest() override { return stitcher_.cache().takeStuck(); }

  [[nodiscard]] std::vector<const Block*> firstBlocks() const override { return {head_.next}; }
  [[nodiscard]] std::vector<const Block*> unmappedRanges(Size growth) const override;
  [[nodiscard]] std::uint64_t stitchCount() const override { return stitcher_.cache().size(); }
  [[nodiscard]] bool consistent() const override;

 private:
  struct Plan;
  class Growth;
  class Release;
  class Restoration;

  /// Adds pages for `wanted` bytes or more, but not over `most`, at the front of an unmapped range.
  void plan(Plan& plan, Block* unmapped, Size wanted, Size most) const;
  /// Cuts an unsettled block off the front of an unmapped range. Needs one record.
  Block* carve(Block* unmapped, Size bytes);
  void markUnmapped(Block* block);

  template <class Visit>
  void forEachPage(Address begin, Address end, const Visit& visit) const;

  const bool ofModel_;
  Size bytes_ = 0;
  Size evicted_ = 0;
  Block head_{};  ///< Stands before the range, so that every block has a predecessor.
  Block frontier_{};
  Bins unmapped_;  ///< All but the frontier.
  PageTable table_;
  Stitcher stitcher_;
  AddressRange range_;  ///< Last, so that it is taken only once nothing can fail.
};

}  // namespace vrampool
