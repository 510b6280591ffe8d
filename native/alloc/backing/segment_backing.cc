#include "alloc/backing/segment_backing.h"

#include <algorithm>
#include <utility>

namespace vrampool {
namespace {

/// Medium requests share a segment of about this size.
constexpr Size kSharedSegmentSize = 20 * kMiB;

}  // namespace

class SegmentBacking::Growth final : public PageStore::Order {
 public:
  Growth(SegmentBacking& backing, Size bytes)
      : Order(backing.store_, {Mapping{0, {0, bytes}}}), backing_(backing), segment_(1) {
    backing.heap_.prepare(1);
    Block* block = backing.heap_.records().take();
    block->size = bytes;
    block->prev = block->next = nullptr;
    block->sizeClass = SizeClass::Large;
    block->state = BlockState::Unsettled;
    segment_.front() = {block, bytes};
  }

  ~Growth() override {
    Block* block = segment_.front().first;
    if (filled()) {
      block->address = pages().front().page.handle;
      backing_.heap_.giveAs(block, kIdleIndex, kNothingPending);
      backing_.segments_.splice(backing_.segments_.end(), segment_);
    } else {
      backing_.heap_.records().recycle(block);
    }
  }

 private:
  SegmentBacking& backing_;
  Segments segment_;
};

SegmentBacking::~SegmentBacking() {
  for (const Segment& segment : segments_) store_.release({segment.first->address, segment.size});
}

std::unique_ptr<DriverOperation> SegmentBacking::grow(Miss& miss, Size size, Reach /*reach*/) {
  const Size tight = roundUp(size, store_.smallestPage());
  // A whole number of such requests, so that a run of them wastes nothing.
  const Size shared = roundUp(roundDown(kSharedSegmentSize, size), store_.smallestPage());
  const bool shares =
      size != kMinPageSize && shared > tight && shared <= store_.room(miss.allowance.limit);
  return extend(miss.allowance, shares ? shared : tight, Purpose::Request);
}

std::unique_ptr<DriverOperation> SegmentBacking::extend(Allowance& allowance, Size bytes,
                                                        Purpose /*purpose*/) {
  if (bytes > store_.room(allowance.limit)) return nullptr;
  allowance.beforeMapping(bytes);
  return std::make_unique<Growth>(*this, bytes);
}

template <class Wanted>
std::unique_ptr<DriverOperation> SegmentBacking::releaseIf(const Wanted& wanted) {
  segments_.sort([](const Segment& a, const Segment& b) {
    return a.size != b.size ? a.size > b.size : a.first->address < b.first->address;
  });
  std::vector<Segments::iterator> chosen;
  std::list<Page> pages;
  Size total = 0;
  for (auto segment = segments_.begin(); segment != segments_.end(); ++segment) {
    if (!segment->idle() || !wanted(segment->size, total)) continue;
    chosen.push_back(segment);
    pages.push_back({segment->first->address, segment->size});
    total += segment->size;
  }
  if (total == 0) return nullptr;
  auto operation = std::make_unique<PageStore::Return>(store_, std::move(pages));
  for (const auto& segment : chosen) {
    heap_.unlink(segment->first);
    heap_.records().recycle(segment->first);
    segments_.erase(segment);
  }
  return operation;
}

// This layout has one arena, so there is nobody to keep segments for.
std::unique_ptr<DriverOperation> SegmentBacking::release(Size most, Destination /*to*/) {
  return releaseIf([&](Size size, Size before) { return before + size <= most; });
}

std::unique_ptr<DriverOperation> SegmentBacking::trade(Miss& miss) {
  Size idle = 0;
  for (const Segment& segment : segments_) idle += segment.idle() ? segment.size : 0;
  if (idle == 0) return nullptr;
  if (!std::exchange(miss.looked, true)) return store_.look();

  // Nothing is given up, the reserve least of all, unless that makes enough room.
  const Size missing = excess(roundUp(miss.size, store_.smallestPage()),
                              store_.room(miss.allowance.limit, store_.deviceFree()));
  if (idle < missing) return nullptr;
  miss.allowance.beforeWaiting();  // The driver may wait for the device before it frees.
  miss.trades++;
  return releaseIf([&](Size /*size*/, Size before) { return before < missing; });
}

std::vector<const Block*> SegmentBacking::firstBlocks() const {
  std::vector<const Block*> blocks;
  blocks.reserve(segments_.size());
  for (const Segment& segment : segments_) blocks.push_back(segment.first);
  return blocks;
}

void SegmentBacking::replaceFirst(const Block* old, Block* block) {
  for (Segment& segment : segments_) {
    if (segment.first == old) segment.first = block;
  }
}

bool SegmentBacking::consistent() const {
  return std::all_of(segments_.begin(), segments_.end(), [](const Segment& segment) {
    const Block* last = segment.first;
    while (last->next != nullptr) last = last->next;
    return last->end() - segment.first->address == segment.size;
  });
}

}  // namespace vrampool
