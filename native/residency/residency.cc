#include "residency/residency.h"

namespace vrampool {
namespace {

/// Copying a smaller free block costs less than a second copy.
constexpr Size kWorthSkipping = 64 * kKiB;

Ledger::Totals partAbove(const Block& buffer, Address boundary) {
  const Size below = excess(boundary, buffer.address);
  return {excess(buffer.use.requested, below), excess(buffer.use.allocated(), below),
          below == 0 ? 1U : 0U};
}

template <class Visit>
void forEachBuffer(const Arena& arena, Address begin, Address end, const Visit& visit) {
  for (const Block* block = arena.pages().first(); block != nullptr && block->address < end;
       block = block->next) {
    if (block->isLive() && block->end() > begin) visit(*block);
  }
}

}  // namespace

Ledger::Totals Residency::savedPartOf(const Block& buffer) const {
  return partAbove(buffer, boundary_);
}

Size Residency::savedBytesAt(const Arena& arena, Address boundary) {
  Size bytes = 0;
  forEachBuffer(arena, boundary, kNoBoundary,
                [&](const Block& buffer) { bytes += partAbove(buffer, boundary).allocated; });
  return bytes;
}

void Residency::moveBoundary(Address to, const Arena& arena, Ledger& ledger) noexcept {
  forEachBuffer(arena, std::min(to, boundary_), std::max(to, boundary_), [&](const Block& buffer) {
    forget(buffer, ledger);
    const Ledger::Totals part = partAbove(buffer, to);
    ledger.countSaved(buffer.use.tag, part, 1);
    savedBytes_ += part.allocated;
  });
  boundary_ = to;
  ledger.notePeaks();
}

void Residency::forget(const Block& buffer, Ledger& ledger) noexcept {
  const Ledger::Totals part = savedPartOf(buffer);
  ledger.countSaved(buffer.use.tag, part, kMinus);
  savedBytes_ -= part.allocated;
}

Residency::Pages Residency::livePages(const Arena& arena, Address begin, Address end) {
  const PageTable& table = *arena.heap.pages();
  Pages pages;
  forEachBuffer(arena, begin, end, [&](const Block& buffer) {
    for (Address at = std::max(buffer.address, begin); at < std::min(buffer.end(), end);) {
      const Address page = table.floor(at);
      if (pages.empty() || pages.back().address != page) {
        pages.push_back({page, table.sizeOf(table.indexOf(page)), {}});
      }
      auto& stretches = pages.back().stretches;
      if (stretches.empty() ||
          at - stretches.back().address - stretches.back().size >= kWorthSkipping) {
        stretches.push_back({at, 0});
      }
      at = std::min(buffer.end(), page + pages.back().size);
      stretches.back().size = at - stretches.back().address;
    }
  });
  return pages;
}

void Residency::secure(const Pages& pages, SwapStore& store) {
  for (const LivePage& page : pages) {
    const LivePage::Stretch& last = page.stretches.back();
    const Address begin = roundDown(page.stretches.front().address, kMinPageSize);
    copies_.try_emplace(page.address, store, begin, last.address + last.size - begin);
  }
}

// The pages of a closed model have no copies.
void Residency::queue(const Pages& pages, SwapStore::Transfer& transfer) {
  for (const LivePage& page : pages) {
    const auto copy = copies_.find(page.address);
    if (copy == copies_.end()) continue;
    for (const auto& [address, size] : page.stretches) transfer.add(copy->second, address, size);
  }
}

void Residency::dropCopies(Address below) noexcept {
  copies_.erase(copies_.begin(), copies_.lower_bound(below));
}

}  // namespace vrampool
