#include "alloc/backing/stitcher.h"

#include <algorithm>

#include "base/scope_exit.h"

namespace vrampool {

/// Maps pages at the end of a stitch, or in a new one.
class Stitcher::Stitching final : public DriverOperation {
 public:
  Stitching(Stitcher& stitcher, Miss& miss, std::optional<StitchWindow> start,
            std::vector<PageIndex> indexes)
      : stitcher_(stitcher),
        miss_(miss),
        fresh_(start ? nullptr : std::make_unique<Stitch>()),
        stitch_(start ? *start->stitch : *fresh_),
        indexes_(std::move(indexes)) {
    stitcher.runs_.clear();
    for (std::size_t i = start ? start->first : 0; i < stitch_.pages.size(); i++) {
      stitcher.gather(stitch_.pages[i]);
    }
    Size bytes = 0;
    for (const PageIndex page : indexes_) {
      stitcher.gather(page);
      pages_.push_back({stitch_.offsets.back() + bytes, stitcher.table_.at(page)});
      bytes += pages_.back().page.size;
    }
    miss.allowance.beforeMapping(bytes);
    claimed_.reserve(stitcher.runs_.size());
    stitcher.heap_.prepare(2 * stitcher.runs_.size());
    stitcher.cache_.prepare(stitch_, indexes_.size());
    // After a failure, the cache gives up its addresses and the stitch asks for none to spare.
    const bool sparing = miss.failedStitches > 0;
    if (fresh_) {
      fresh_->capacity = sparing ? bytes : 2 * bytes;
      evicted_ = stitcher.cache_.evict(sparing);
    }
    stitcher.takeGathered(
        [&](Block* block, Size /*offset*/) { claimed_.push_back(stitcher.heap_.claim(block)); });
    stitcher.cache_.remapping = true;
  }

  bool execute() override {
    Device& device = stitcher_.device_;
    evicted_.run(device);
    if (fresh_) fresh_->address = device.reserveAddresses(fresh_->capacity).value_or(0);
    if (stitch_.address == 0) return false;
    const ScopeExit undo([&] {
      if (fresh_ && !mapped_) device.freeAddresses(fresh_->address, fresh_->capacity);
    });
    for (Mapping& page : pages_) page.address += stitch_.address;
    return mapped_ = mapAll(device, pages_);
  }

  ~Stitching() override {
    if (mapped_) stitcher_.cache_.noteMapped(stitch_, indexes_);
    if (mapped_ && fresh_) stitcher_.cache_.add(std::move(fresh_));
    if (!mapped_) miss_.failedStitches++;
    for (Block* block : claimed_) stitcher_.heap_.unclaim(block);
    stitcher_.cache_.remapping = false;
  }

 private:
  Stitcher& stitcher_;
  Miss& miss_;
  std::unique_ptr<Stitch> fresh_;
  Stitch& stitch_;
  std::vector<PageIndex> indexes_;
  Mappings pages_;  ///< Their addresses are offsets in the stitch, until execute().
  std::vector<Block*> claimed_;
  Teardown evicted_;
  bool mapped_ = false;
};

Size Stitcher::survey(StreamIndex stream) {
  for (const PageIndex page : freePages_) freeBlockOf_[page] = nullptr;
  freePages_.clear();
  freeBlockOf_.resize(table_.extent());
  Size total = 0;
  const auto note = [&](Block* freeBlock) {
    table_.forEachWithin(freeBlock->address, freeBlock->end(), [&](PageIndex page) {
      freePages_.push_back(page);
      freeBlockOf_[page] = freeBlock;
      total += table_.sizeOf(page);
    });
    return freeBlock->size >= kMinPageSize;
  };
  heap_.descend(kIdleIndex, SizeClass::Large, note);
  if (stream != kIdleIndex) heap_.descend(stream, SizeClass::Large, note);
  return total;
}

Answer Stitcher::join(Miss& miss) {
  if (const auto window = cache_.find(miss.size, freeBlockOf_))
    return takeWindow(*window, miss.size);
  if (cache_.remapping) return Answer::notNow();

  if (const auto start = cache_.findStart(miss.size, freeBlockOf_);
      start && miss.failedStitches == 0) {
    const Stitch& stitch = *start->stitch;
    Size end = stitch.offsets.back();
    auto pages = choosePages(stitch.offsets[start->first] + miss.size - end, stitch.pages);
    for (const PageIndex page : pages) end += table_.sizeOf(page);
    if (!pages.empty() && end <= stitch.capacity) {
      return {std::make_unique<Stitching>(*this, miss, start, std::move(pages))};
    }
  }
  return {std::make_unique<Stitching>(*this, miss, std::nullopt, choosePages(miss.size, {}))};
}

// The smallest free blocks first, so that the large ones are left for requests that need no stitch.
std::vector<PageIndex> Stitcher::choosePages(Size size,
                                             const std::vector<PageIndex>& excluded) const {
  std::vector<bool> skipped(freeBlockOf_.size());
  for (const PageIndex page : excluded) {
    if (page != Stitch::kUnmapped) skipped[page] = true;
  }
  std::vector<Run> runs;
  for (const PageIndex page : freePages_) {
    if (skipped[page]) continue;
    const Address address = table_.addressOf(page);
    if (runs.empty() || runs.back().address + runs.back().size != address) {
      runs.push_back({address, 0, nullptr});
    }
    runs.back().size += table_.sizeOf(page);
  }
  std::sort(runs.begin(), runs.end(), [](const Run& a, const Run& b) {
    return a.size != b.size ? a.size < b.size : a.address < b.address;
  });

  std::vector<PageIndex> pages;
  for (const Run& run : runs) {
    table_.forEachWithin(run.address, run.address + run.size, [&](PageIndex page) {
      if (size > 0) pages.push_back(page);
      size = excess(size, table_.sizeOf(page));
    });
    if (size == 0) return pages;
  }
  return {};
}

void Stitcher::gather(PageIndex page) {
  const Address address = table_.addressOf(page);
  if (runs_.empty() || runs_.back().address + runs_.back().size != address ||
      runs_.back().freeBlock != freeBlockOf_[page]) {
    const Size offset = runs_.empty() ? 0 : runs_.back().offset + runs_.back().size;
    runs_.push_back({address, 0, freeBlockOf_[page], offset});
  }
  runs_.back().size += table_.sizeOf(page);
}

// From the highest down, because a free block's record stays with its lowest part.
template <class Use>
void Stitcher::takeGathered(const Use& use) {
  std::sort(runs_.begin(), runs_.end(),
            [](const Run& a, const Run& b) { return a.address > b.address; });
  for (const Run& run : runs_) use(heap_.takeAt(run.freeBlock, run.address, run.size), run.offset);
}

Block* Stitcher::takeWindow(const StitchWindow& window, Size size) {
  Stitch& stitch = *window.stitch;
  runs_.clear();
  const std::size_t end = stitch.endFor(window.first, size);
  for (std::size_t i = window.first; i < end; i++) gather(stitch.pages[i]);
  heap_.prepare(2 * runs_.size() + 1);
  stitch.prepareForUser();

  Block* buffer = heap_.records().take();
  buffer->address = stitch.address + stitch.offsets[window.first];
  buffer->size = size;
  buffer->source = Source::Stitch;
  buffer->use.stitch = &stitch;
  buffer->use.nextPiece = nullptr;
  takeGathered([&](Block* piece, Size offset) {
    piece->use.requested = offset;
    piece->source = Source::Stitch;
    piece->use.nextPiece = std::exchange(buffer->use.nextPiece, piece);
  });
  stitch.users++;
  return buffer;
}

void Stitcher::unjoin(Block* buffer, Stream& stream) noexcept {
  buffer->use.stitch->noteWork({stream.index, stream.stamp()});
  buffer->use.stitch->users--;
  for (Block* piece = buffer->use.nextPiece; piece != nullptr;) {
    heap_.give(std::exchange(piece, piece->use.nextPiece), stream);
  }
  heap_.records().recycle(buffer);
}

}  // namespace vrampool
