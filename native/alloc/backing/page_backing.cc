#include "alloc/backing/page_backing.h"

#include <algorithm>

namespace vrampool {
namespace {

constexpr std::size_t kGapsInReach = 32;

/// A part of a block.
struct Span {
  Block* block;
  Address address;
  Size size;
};

}  // namespace

struct PageBacking::Plan {
  Size limit;
  Purpose purpose;
  std::vector<Span> sites{};
  std::vector<Page> pages{};
  Mappings mappings{};
  Size bytes = 0;
  /// The free blocks that the new pages are to join, so that nobody takes them meanwhile.
  std::array<Block*, 2> neighbours{};
};

class PageBacking::Growth final : public DriverOperation {
 public:
  Growth(PageBacking& backing, Plan plan) : backing_(backing), plan_(std::move(plan)) {
    Heap& heap = backing.heap_;
    heap.prepare(plan_.sites.size());
    for (const Span& site : plan_.sites) backing.table_.cover(site.address + site.size);
    order_.emplace(backing.store_, std::move(plan_.pages));
    for (Block* block : plan_.neighbours) {
      if (block != nullptr) heap.claim(heap.take(block, block->size));
    }
    for (Span& site : plan_.sites) site.block = backing.carve(site.block, site.size);
  }

  bool execute() override {
    return order_->fill(
        [&] { return plan_.mappings.map(backing_.store_.device(), order_->pages()); });
  }

  ~Growth() override {
    auto page = order_->pages().begin();
    for (const auto& [block, address, size] : plan_.sites) {
      if (!order_->filled()) {
        backing_.turnIntoGap(block);
        continue;
      }
      for (Address at = address; at < address + size; at += page++->size) {
        backing_.table_.set(at, *page);
      }
      backing_.bytes_ += size;
      // Stock has no stream to serve, so it joins the free block that it extends.
      const bool joins = plan_.purpose == Purpose::Stock && isFree(block->prev);
      backing_.heap_.giveAs(block, joins ? block->prev->stream : kIdleIndex, kNothingPending);
    }
    // An idle block takes in no stream's neighbours, so it comes first.
    auto [first, second] = plan_.neighbours;
    if (second != nullptr && second->stream == kIdleIndex) std::swap(first, second);
    for (Block* block : {first, second}) {
      if (block != nullptr) backing_.heap_.unclaim(block);
    }
  }

 private:
  PageBacking& backing_;
  Plan plan_;
  std::optional<PageStore::Order> order_;
};

class PageBacking::Release final : public DriverOperation {
 public:
  /// The spans are whole pages of idle holes.
  Release(PageBacking& backing, std::vector<Span> spans, Destination to)
      : backing_(backing), spans_(std::move(spans)) {
    PageTable& table = backing.table_;
    std::list<Page> pages;
    Size away = 0;
    std::vector<bool> leaving(table.extent());
    for (const Span& span : spans_) {
      table.forEachWithin(span.address, span.address + span.size, [&](PageIndex page) {
        if (table.at(page).handle == 0) return void(away += table.sizeOf(page));
        mappings_.add(table.addressOf(page), table.sizeOf(page));
        pages.push_back(table.at(page));
        leaving[page] = true;
      });
    }
    backing.heap_.prepare(2 * spans_.size());
    aliases_ = backing.stitcher_.cache().dropAliases(leaving);

    for (Span& span : spans_) {
      span.block = backing.heap_.takeAt(span.block, span.address, span.size);
      span.block->state = BlockState::Unsettled;
      table.clear(span.address, span.address + span.size);
      backing.bytes_ -= span.size;
    }
    backing.away_ -= away;
    return_.emplace(backing.store_, std::move(pages), to);
    backing.stitcher_.cache().remapping = true;
  }

  bool execute() override {
    aliases_.run(backing_.store_.device());
    mappings_.unmap(backing_.store_.device());
    return_->send();
    return true;
  }

  ~Release() override {
    for (const Span& span : spans_) backing_.turnIntoGap(span.block);
    backing_.stitcher_.cache().remapping = false;
  }

 private:
  PageBacking& backing_;
  std::vector<Span> spans_;
  Mappings mappings_;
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

class PageBacking::Departure final : public DriverOperation {
 public:
  Departure(PageBacking& backing, Address begin, Address end, Destination to) : backing_(backing) {
    std::list<Page> pages;
    backing.forEachPage(begin, end, [&](Address at, const Page& page) {
      if (page.handle == 0) return;
      mappings_.add(at, page.size);
      pages.push_back(page);
    });
    for (const Page& page : pages) backing.away_ += page.size;
    backing.forEachPage(begin, end, [&](Address at, const Page& page) {
      backing.table_.set(at, {0, page.size});
    });
    return_.emplace(backing.store_, std::move(pages), to);
  }

  bool execute() override {
    mappings_.unmap(backing_.store_.device());
    return_->send();
    return true;
  }

 private:
  PageBacking& backing_;
  Mappings mappings_;
  std::optional<PageStore::Return> return_;
};

class PageBacking::Arrival final : public DriverOperation {
 public:
  Arrival(PageBacking& backing, Address begin, Address end) : backing_(backing) {
    std::vector<Page> pages;
    backing.forEachPage(begin, end, [&](Address at, const Page& page) {
      if (page.handle != 0) return;
      mappings_.add(at, page.size);
      places_.push_back(at);
      pages.push_back(page);
    });
    order_.emplace(backing.store_, std::move(pages));
  }

  bool execute() override {
    return order_->fill([&] { return mappings_.map(backing_.store_.device(), order_->pages()); });
  }

  ~Arrival() override {
    for (std::size_t i = 0; order_->filled() && i < places_.size(); i++) {
      backing_.table_.set(places_[i], order_->pages()[i]);
      backing_.away_ -= order_->pages()[i].size;
    }
  }

 private:
  PageBacking& backing_;
  Mappings mappings_;
  std::vector<Address> places_;
  std::optional<PageStore::Order> order_;
};

PageBacking::PageBacking(Heap& heap, PageStore& store, AddressRange&& range, const Size& limit,
                         bool ofModel)
    : Backing(heap, store),
      ofModel_(ofModel),
      table_(store.smallestPage()),
      stitcher_(heap, table_, store.device(), limit),
      range_(std::move(range)) {
  table_.setBase(head_.address = frontier_.address = range_.address());
  frontier_.size = range_.size();
  head_.next = &frontier_;
  frontier_.prev = &head_;
  frontier_.state = BlockState::Gap;
  heap.usePages(table_, frontier_);
}

PageBacking::~PageBacking() {
  stitcher_.cache().clear();
  forEachPage(table_.base(), frontier_.address, [&](Address at, const Page& page) {
    if (page.handle != 0) store_.device().unmapPages(at, 1, page.size);
    store_.release(page);
  });
}

std::unique_ptr<DriverOperation> PageBacking::sendAway(Address begin, Address end, Destination to) {
  return std::make_unique<Departure>(*this, begin, end, to);
}

std::unique_ptr<DriverOperation> PageBacking::bringBack(Address begin, Address end) {
  return std::make_unique<Arrival>(*this, begin, end);
}

Size PageBacking::awayBytes(Address begin, Address end) const {
  Size bytes = 0;
  forEachPage(begin, end,
              [&](Address /*at*/, const Page& page) { bytes += page.handle == 0 ? page.size : 0; });
  return bytes;
}

void PageBacking::plan(Plan& plan, Block* gap, Size wanted, Size most) const {
  Size bytes = 0;
  while (bytes < wanted) {
    Size size = ofModel_ ? store_.modelPageSize(plan.limit, plan.bytes, bytes_, wanted - bytes)
                         : store_.nextPageSize(plan.limit, plan.bytes, wanted, plan.purpose);
    size = std::min(size, powerOfTwoIn(most - bytes));
    while ((gap->address + bytes - table_.base()) % size != 0) size /= 2;
    plan.pages.push_back({0, size});
    plan.mappings.add(gap->address + bytes, size);
    plan.bytes += size;
    bytes += size;
  }
  plan.sites.push_back({gap, gap->address, bytes});
}

// Fills the gap at which the fewest new pages make a hole that is large enough.
std::unique_ptr<DriverOperation> PageBacking::grow(Miss& miss, Size size, Reach reach) {
  Block* best = nullptr;
  Size bestBytes = store_.room(miss.allowance.limit) + 1;
  const auto usable = [&](Block* b) { return Heap::usable(b, miss.stream->index) ? b : nullptr; };
  const auto usableSize = [&](Block* b) { return usable(b) != nullptr ? b->size : 0; };
  std::size_t seen = 0;
  const auto consider = [&](Block* gap) {
    const Size missing = size - std::min(size - 1, usableSize(gap->prev));
    const Size bytes = std::min(roundUp(missing, store_.smallestPage()), gap->size);
    if (bytes > 0 && bytes < bestBytes && gap->size + usableSize(gap->next) >= missing) {
      best = gap;
      bestBytes = bytes;
    }
    return reach == Reach::All || ++seen < kGapsInReach;
  };
  if (bestBytes == 1) return nullptr;
  gaps_.descend(consider);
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
  const auto fill = [&](Block* gap) {
    const Size part = std::min(bytes - growth.bytes, gap->size);
    if (part > 0) plan(growth, gap, part, part);
    return growth.bytes < bytes;
  };
  gaps_.descend(fill);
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
  std::vector<Block*> holes;
  heap_.descend(kIdleIndex, Zone::Large, [&](Block* hole) {
    if (heap_.wholeBytesIn(*hole) > 0) holes.push_back(hole);
    return hole->size >= store_.smallestPage();
  });
  // From the highest address down, so that what is kept stays in one piece if it can.
  std::sort(holes.begin(), holes.end(),
            [](const Block* a, const Block* b) { return a->address > b->address; });
  std::vector<Span> spans;
  Size surplus = most;
  for (Block* hole : holes) {
    const Address end = table_.floor(hole->end());
    const Address begin = table_.ceiling(std::max(hole->address, excess(end, surplus)));
    if (begin < end) spans.push_back({hole, begin, end - begin});
    surplus -= excess(end, begin);
  }
  return spans.empty() ? nullptr : std::make_unique<Release>(*this, std::move(spans), to);
}

Block* PageBacking::carve(Block* gap, Size bytes) {
  Block* before = gap->prev;
  const bool wasTop = before == heap_.top();
  if (wasTop) heap_.unlink(before);
  Block* block = heap_.records().take();
  block->address = gap->address;
  block->size = bytes;
  block->zone = Zone::Large;
  block->state = BlockState::Unsettled;
  block->prev = before;
  block->next = gap;
  before->next = gap->prev = block;
  if (wasTop) heap_.link(before);

  if (gap != &frontier_) gaps_.remove(gap);
  gap->address += bytes;
  gap->size -= bytes;
  if (gap == &frontier_) return block;
  if (gap->size > 0) {
    gaps_.insert(gap);
  } else {
    heap_.absorbNext(block);
  }
  return block;
}

void PageBacking::turnIntoGap(Block* block) {
  block->state = BlockState::Gap;
  if (block->prev->state == BlockState::Gap) {
    block = block->prev;
    gaps_.remove(block);
    heap_.absorbNext(block);
  }
  if (block->next != &frontier_) {
    if (block->next->state == BlockState::Gap) {
      gaps_.remove(block->next);
      heap_.absorbNext(block);
    }
    return gaps_.insert(block);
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

std::vector<const Block*> PageBacking::gaps(Size growth) const {
  const Size least = excess(growth, 2 * store_.largestPage());
  std::vector<const Block*> found{&frontier_};
  if (growth == 0) return found;
  gaps_.descend([&](const Block* gap) {
    if (gap->size >= least) found.push_back(gap);
    return gap->size >= least;
  });
  return found;
}

bool PageBacking::consistent() const {
  std::size_t gaps = 0;
  for (const Block* block = head_.next; block != nullptr; block = block->next) {
    const bool gap = block->state == BlockState::Gap && block != &frontier_;
    gaps += gap ? 1 : 0;
    if (gap && block->next->state == BlockState::Gap) return false;
    for (PageIndex index = table_.indexOf(block->address);
         index < table_.extent() && table_.addressOf(index) < block->end(); index++) {
      if (table_.has(index) != block->hasMemory()) return false;
    }
  }
  gaps_.descend([&](const Block* gap) { return gaps-- > 0 && gap->state == BlockState::Gap; });
  return gaps == 0 && gaps_.consistent() && stitcher_.cache().consistent();
}

}  // namespace vrampool
