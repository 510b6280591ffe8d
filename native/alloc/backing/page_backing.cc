#include "alloc/backing/page_backing.h"

#include <algorithm>

namespace vrampool {
namespace {

constexpr std::size_t kUnmappedRangesInReach = 32;

/// A part of a block.
struct BlockPart {
  Block* block;
  Address address;
  Size size;
};

}  // namespace

struct PageBacking::Plan {
  Size limit;
  Purpose purpose;
  std::vector<BlockPart> sites{};
  Mappings pages{};
  Size bytes = 0;
  /// The free blocks that the new pages are to join, so that nobody takes them meanwhile.
  std::array<Block*, 2> neighbours{};
};

class PageBacking::Growth final : public PageStore::Order {
 public:
  Growth(PageBacking& backing, Plan plan)
      : Order(backing.store_, std::exchange(plan.pages, {})),
        backing_(backing),
        plan_(std::move(plan)) {
    Heap& heap = backing.heap_;
    heap.prepare(plan_.sites.size());
    for (const BlockPart& site : plan_.sites) backing.table_.cover(site.address + site.size);
    for (Block* block : plan_.neighbours) {
      if (block != nullptr) heap.claim(heap.take(block, block->size));
    }
    for (BlockPart& site : plan_.sites) site.block = backing.carve(site.block, site.size);
  }

  ~Growth() override {
    if (filled()) {
      for (const auto& [address, page] : pages()) backing_.table_.set(address, page);
    }
    for (const auto& [block, address, size] : plan_.sites) {
      if (!filled()) {
        backing_.markUnmapped(block);
        continue;
      }
      backing_.bytes_ += size;
      // Pages for the reserve serve no stream, so they join the free block that they extend.
      const bool joins = plan_.purpose == Purpose::Reserve && isFree(block->prev);
      backing_.heap_.giveAs(block, joins ? block->prev->stream : kIdleIndex, kNothingPending);
    }
    // An idle block does not merge with a stream's block, but the reverse does, so the idle one
    // is freed first.
    auto [first, second] = plan_.neighbours;
    if (second != nullptr && second->stream == kIdleIndex) std::swap(first, second);
    for (Block* block : {first, second}) {
      if (block != nullptr) backing_.heap_.unclaim(block);
    }
  }

 private:
  PageBacking& backing_;
  Plan plan_;
};

class PageBacking::Release final : public DriverOperation {
 public:
  /// The parts are whole pages of idle blocks.
  Release(PageBacking& backing, std::vector<BlockPart> parts, Destination to)
      : backing_(backing), parts_(std::move(parts)) {
    PageTable& table = backing.table_;
    std::list<Page> pages;
    Mappings mappings;
    Size evicted = 0;
    std::vector<bool> leaving(table.extent());
    for (const BlockPart& part : parts_) {
      table.forEachWithin(part.address, part.address + part.size, [&](PageIndex page) {
        if (table.at(page).handle == 0) return void(evicted += table.sizeOf(page));
        mappings.push_back({table.addressOf(page), pages.emplace_back(table.at(page))});
        leaving[page] = true;
      });
    }
    backing.heap_.prepare(2 * parts_.size());
    aliases_ = backing.stitcher_.cache().dropAliases(leaving);

    for (BlockPart& part : parts_) {
      part.block = backing.heap_.takeAt(part.block, part.address, part.size);
      part.block->state = BlockState::Unsettled;
      table.clear(part.address, part.address + part.size);
      backing.bytes_ -= part.size;
    }
    backing.evicted_ -= evicted;
    return_.emplace(backing.store_, std::move(pages), to, std::move(mappings));
    backing.stitcher_.cache().remapping = true;
  }

  bool execute() override {
    aliases_.run(backing_.store_.device());
    return return_->execute();
  }

  ~Release() override {
    for (const BlockPart& part : parts_) backing_.markUnmapped(part.block);
    backing_.stitcher_.cache().remapping = false;
  }

 private:
  PageBacking& backing_;
  std::vector<BlockPart> parts_;
  Teardown aliases_;
  std::optional<PageStore::Return> return_;
};

template <class Visit>
void PageBacking::forEachPage(Address begin, Address end, const Visit& visit) const {
  for (Address at = begin; at < std::min(end, frontier_.address);) {
    const PageIndex index = table_.indexOf(at);
    if (table_.has(index)) visit(at, table_.at(index));
    at += std::max(table_.sizeOf(index), store_.smallestPage());
  }
}

class PageBacking::Restoration final : public PageStore::Order {
 public:
  Restoration(PageBacking& backing, Mappings pages)
      : Order(backing.store_, std::move(pages)), backing_(backing) {}

  ~Restoration() override {
    if (!filled()) return;
    for (const auto& [address, page] : pages()) {
      backing_.table_.set(address, page);
      backing_.evicted_ -= page.size;
    }
  }

 private:
  PageBacking& backing_;
};

PageBacking::PageBacking(Heap& heap, PageStore& store, AddressRange&& range, const Size& limit,
                         bool ofModel)
    : Backing(heap, store),
      ofModel_(ofModel),
      table_(range.address(), store.smallestPage()),
      stitcher_(heap, table_, store.device(), limit),
      range_(std::move(range)) {
  head_.address = frontier_.address = range_.address();
  frontier_.size = range_.size();
  head_.next = &frontier_;
  frontier_.prev = &head_;
  frontier_.state = BlockState::Unmapped;
  heap.usePages(table_, frontier_);
}

PageBacking::~PageBacking() {
  stitcher_.cache().clear();
  forEachPage(table_.base(), frontier_.address, [&](Address at, const Page& page) {
    if (page.handle != 0) store_.device().unmapPages(at, 1, page.size);
    store_.release(page);
  });
}

std::unique_ptr<DriverOperation> PageBacking::evict(Address begin, Address end, Destination to) {
  std::list<Page> pages;
  Mappings mappings;
  forEachPage(begin, end, [&](Address at, const Page& page) {
    if (page.handle != 0) mappings.push_back({at, pages.emplace_back(page)});
  });
  auto operation = std::make_unique<PageStore::Return>(store_, std::move(pages), to, mappings);
  for (const auto& [address, page] : mappings) {
    table_.set(address, {0, page.size});
    evicted_ += page.size;
  }
  return operation;
}

std::unique_ptr<DriverOperation> PageBacking::restore(Address begin, Address end) {
  Mappings pages;
  forEachPage(begin, end, [&](Address at, const Page& page) {
    if (page.handle == 0) pages.push_back({at, page});
  });
  return std::make_unique<Restoration>(*this, std::move(pages));
}

Size PageBacking::evictedBytes(Address begin, Address end) const {
  Size bytes = 0;
  forEachPage(begin, end,
              [&](Address /*at*/, const Page& page) { bytes += page.handle == 0 ? page.size : 0; });
  return bytes;
}

void PageBacking::plan(Plan& plan, Block* unmapped, Size wanted, Size most) const {
  Size bytes = 0;
  while (bytes < wanted) {
    Size size = ofModel_ ? store_.modelPageSize(plan.limit, plan.bytes, bytes_, wanted - bytes)
                         : store_.nextPageSize(plan.limit, plan.bytes, wanted, plan.purpose);
    size = std::min(size, powerOfTwoIn(most - bytes));
    while ((unmapped->address + bytes - table_.base()) % size != 0) size /= 2;
    plan.pages.push_back({unmapped->address + bytes, {0, size}});
    plan.bytes += size;
    bytes += size;
  }
  plan.sites.push_back({unmapped, unmapped->address, bytes});
}

// Fills the unmapped range at which the fewest new pages make a free block that is large enough.
std::unique_ptr<DriverOperation> PageBacking::grow(Miss& miss, Size size, Reach reach) {
  Block* best = nullptr;
  Size bestBytes = store_.room(miss.allowance.limit) + 1;
  const auto usable = [&](Block* b) { return Heap::usable(b, miss.stream->index) ? b : nullptr; };
  const auto usableSize = [&](Block* b) { return usable(b) != nullptr ? b->size : 0; };
  std::size_t seen = 0;
  const auto consider = [&](Block* unmapped) {
    const Size missing = size - std::min(size - 1, usableSize(unmapped->prev));
    const Size bytes = std::min(roundUp(missing, store_.smallestPage()), unmapped->size);
    if (bytes > 0 && bytes < bestBytes && unmapped->size + usableSize(unmapped->next) >= missing) {
      best = unmapped;
      bestBytes = bytes;
    }
    return reach == Reach::All || ++seen < kUnmappedRangesInReach;
  };
  if (bestBytes == 1) return nullptr;
  unmapped_.descend(consider);
  consider(&frontier_);
  if (best == nullptr) return nullptr;

  miss.allowance.beforeMapping(bestBytes);
  Plan growth{miss.allowance.limit, Purpose::Request};
  plan(growth, best, bestBytes, best->size);
  growth.neighbours = {usable(best->prev),
                       growth.bytes == best->size ? usable(best->next) : nullptr};
  return std::make_unique<Growth>(*this, std::move(growth));
}

std::unique_ptr<DriverOperation> PageBacking::extend(Allowance& allowance, Size bytes,
                                                     Purpose purpose) {
  if (bytes > store_.room(allowance.limit)) return nullptr;
  allowance.beforeMapping(bytes);
  Plan growth{allowance.limit, purpose};
  const auto fill = [&](Block* unmapped) {
    const Size part = std::min(bytes - growth.bytes, unmapped->size);
    if (part > 0) plan(growth, unmapped, part, part);
    return growth.bytes < bytes;
  };
  unmapped_.descend(fill);
  if (fill(&frontier_)) return nullptr;  // Only an overdraft can run out of addresses.
  return std::make_unique<Growth>(*this, std::move(growth));
}

Answer PageBacking::join(Miss& miss) {
  if (ofModel_ || miss.mappingRefused()) return {};
  const Size missing = excess(miss.size, stitcher_.survey(miss.stream->index));
  if (missing == 0) return stitcher_.join(miss);
  return extend(miss.allowance, roundUp(missing, store_.smallestPage()), Purpose::Request);
}

std::unique_ptr<DriverOperation> PageBacking::release(Size most, Destination to) {
  std::vector<Block*> freeBlocks;
  heap_.descend(kIdleIndex, SizeClass::Large, [&](Block* freeBlock) {
    if (heap_.wholeBytesIn(*freeBlock) > 0) freeBlocks.push_back(freeBlock);
    return freeBlock->size >= store_.smallestPage();
  });
  // From the highest address down, so that what is kept stays in one piece if it can.
  std::sort(freeBlocks.begin(), freeBlocks.end(),
            [](const Block* a, const Block* b) { return a->address > b->address; });
  std::vector<BlockPart> parts;
  Size surplus = most;
  for (Block* freeBlock : freeBlocks) {
    const Address end = table_.floor(freeBlock->end());
    const Address begin = table_.ceiling(std::max(freeBlock->address, excess(end, surplus)));
    if (begin < end) parts.push_back({freeBlock, begin, end - begin});
    surplus -= excess(end, begin);
  }
  return parts.empty() ? nullptr : std::make_unique<Release>(*this, std::move(parts), to);
}

Block* PageBacking::carve(Block* unmapped, Size bytes) {
  Block* before = unmapped->prev;
  const bool wasTop = before == heap_.top();
  if (wasTop) heap_.unlink(before);
  Block* block = heap_.records().take();
  block->address = unmapped->address;
  block->size = bytes;
  block->sizeClass = SizeClass::Large;
  block->state = BlockState::Unsettled;
  block->prev = before;
  block->next = unmapped;
  before->next = unmapped->prev = block;
  if (wasTop) heap_.link(before);

  if (unmapped != &frontier_) unmapped_.remove(unmapped);
  unmapped->address += bytes;
  unmapped->size -= bytes;
  if (unmapped == &frontier_) return block;
  if (unmapped->size > 0) {
    unmapped_.insert(unmapped);
  } else {
    heap_.absorbNext(block);
  }
  return block;
}

void PageBacking::markUnmapped(Block* block) {
  block->state = BlockState::Unmapped;
  if (block->prev->state == BlockState::Unmapped) {
    block = block->prev;
    unmapped_.remove(block);
    heap_.absorbNext(block);
  }
  if (block->next != &frontier_) {
    if (block->next->state == BlockState::Unmapped) {
      unmapped_.remove(block->next);
      heap_.absorbNext(block);
    }
    return unmapped_.insert(block);
  }
  Block* before = block->prev;
  frontier_.address = block->address;
  frontier_.size += block->size;
  frontier_.prev = before;
  before->next = &frontier_;
  heap_.records().recycle(block);
  if (isFree(before)) {  // It is the top now.
    heap_.unlink(before);
    heap_.link(before);
  }
}

std::vector<const Block*> PageBacking::unmappedRanges(Size growth) const {
  const Size least = excess(growth, 2 * store_.largestPage());
  std::vector<const Block*> found{&frontier_};
  if (growth == 0) return found;
  unmapped_.descend([&](const Block* unmapped) {
    if (unmapped->size >= least) found.push_back(unmapped);
    return unmapped->size >= least;
  });
  return found;
}

bool PageBacking::consistent() const {
  std::size_t ranges = 0;
  for (const Block* block = head_.next; block != nullptr; block = block->next) {
    const bool listed = block->state == BlockState::Unmapped && block != &frontier_;
    ranges += listed ? 1 : 0;
    if (listed && block->next->state == BlockState::Unmapped) return false;
    for (PageIndex index = table_.indexOf(block->address);
         index < table_.extent() && table_.addressOf(index) < block->end(); index++) {
      if (table_.has(index) != block->hasMemory()) return false;
    }
  }
  unmapped_.descend([&](const Block* unmapped) {
    return ranges-- > 0 && unmapped->state == BlockState::Unmapped;
  });
  return ranges == 0 && unmapped_.consistent() && stitcher_.cache().consistent();
}

}  // namespace vrampool
