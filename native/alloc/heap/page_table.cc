#include "alloc/heap/page_table.h"

#include <algorithm>

namespace vrampool {

void PageTable::cover(Address end) {
  if (indexOf(end) <= extent()) return;
  shifts_.resize(indexOf(end) + std::size_t{1});
  handles_.resize(indexOf(end));
}

void PageTable::set(Address address, const Page& page) noexcept {
  handles_[indexOf(address)] = page.handle;
  std::fill_n(&shifts_[indexOf(address)], page.size >> unit_, __builtin_ctzll(page.size));
}

void PageTable::clear(Address begin, Address end) noexcept {
  std::fill(&shifts_[indexOf(begin)], &shifts_[indexOf(end)], 0);
}

}  // namespace vrampool
