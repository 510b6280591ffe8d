// Which page lies where in an arena's range of addresses.
#pragma once

#include <cstdint>
#include <vector>

#include "device/device.h"

namespace vrampool {

/// One physical allocation. In the segments layout, its handle is its address.
struct Page {
  PageHandle handle;  ///< 0 while the page is evicted.
  Size size;
};

/// A position in the range, in units of the smallest page. A page is named by its first position.
using PageIndex = std::uint32_t;

/// A page's size is a power of two, and its offset is a multiple of that.
class PageTable {
 public:
  PageTable(Address base, Size smallest) : base_(base), unit_(__builtin_ctzll(smallest)) {}

  /// Makes room for pages below `end`, so that set() cannot fail.
  void cover(Address end);
  void set(Address address, const Page& page) noexcept;
  void clear(Address begin, Address end) noexcept;

  [[nodiscard]] Address base() const { return base_; }
  [[nodiscard]] PageIndex extent() const { return static_cast<PageIndex>(handles_.size()); }
  [[nodiscard]] PageIndex indexOf(Address address) const {
    return static_cast<PageIndex>((address - base_) >> unit_);
  }
  [[nodiscard]] Address addressOf(PageIndex page) const { return base_ + (Size{page} << unit_); }
  [[nodiscard]] bool has(PageIndex index) const { return index < extent() && shifts_[index] != 0; }
  [[nodiscard]] Size sizeOf(PageIndex index) const { return Size{1} << shifts_[index]; }
  [[nodiscard]] Page at(PageIndex page) const { return {handles_[page], sizeOf(page)}; }

  /// The nearest boundary between pages, downwards and upwards.
  [[nodiscard]] Address floor(Address address) const {
    return address - ((address - base_) & (sizeOf(indexOf(address)) - 1));
  }
  [[nodiscard]] Address ceiling(Address address) const {
    return address + ((base_ - address) & (sizeOf(indexOf(address)) - 1));
  }
  [[nodiscard]] Size wholeBytes(Address begin, Address end) const {
    return excess(floor(end), ceiling(begin));
  }

  /// Visits the pages that lie wholly between two addresses, from the lowest up.
  template <class Visit>
  void forEachWithin(Address begin, Address end, const Visit& visit) const {
    const Address stop = floor(end);
    for (Address at = ceiling(begin); at < stop; at += sizeOf(indexOf(at))) visit(indexOf(at));
  }

 private:
  Address base_;
  unsigned unit_;
  std::vector<PageHandle> handles_;
  /// For each index and one more, the logarithm of its page's size, or 0 where there is none.
  std::vector<std::uint8_t> shifts_{0};
};

}  // namespace vrampool
