#include "core/stitch_cache.h"

#include <algorithm>

namespace vrampool {
namespace {

// The cache holds aliases of up to this many times the limit, within what a process can map.
constexpr std::size_t kAliasesPerPage = 16;
constexpr std::size_t kMaxAliasedPages = 24576;
constexpr std::size_t kMaxCachedStitches = 2048;

}  // namespace

void Stitch::noteWork(Stamp stamp) noexcept {
  const auto known = std::find_if(work.begin(), work.end(),
                                  [&](const Stamp& other) { return other.slot == stamp.slot; });
  if (known == work.end()) return work.push_back(stamp);
  *known = stamp;
}

StitchCache::StitchCache(Device& device, const Streams& streams, const PageTable& table, Size limit)
    : device_(device),
      streams_(streams),
      table_(table),
      pageBound_(
          std::max<std::size_t>(std::min(kAliasesPerPage * table.countIn(limit), kMaxAliasedPages),
                                table.countIn(limit))) {}

StitchCache::~StitchCache() {
  for (const auto& stitch : stitches_) unmap(*stitch, [](PageIndex) { return true; });
}

std::optional<StitchWindow> StitchCache::find(PageIndex count, const std::vector<Block*>& holeOf) {
  for (const auto& stitch : stitches_) {
    const std::vector<PageIndex>& pages = stitch->pages;
    const auto isFree = [&](std::size_t i) {
      return pages[i] != Stitch::kUnmapped && holeOf[pages[i]] != nullptr;
    };
    // Checking each window from its end lets a taken page rule out every window that holds it.
    for (std::size_t start = 0, checked = 0; start + count <= pages.size();) {
      const std::size_t end = start + count;
      std::size_t i = end;
      while (i > checked && isFree(i - 1)) i--;
      if (i == checked) {
        stitch->lastUse = ++clock_;
        return StitchWindow{stitch.get(), start};
      }
      start = i;
      checked = end;
    }
  }
  return std::nullopt;
}

Stitch* StitchCache::create(std::vector<PageIndex> pages) {
  std::vector<PageHandle> handles;
  handles.reserve(pages.size());
  for (const PageIndex page : pages) handles.push_back(table_.handle(page));
  auto stitch = std::make_unique<Stitch>();
  stitch->pages = std::move(pages);
  stitch->lastUse = ++clock_;
  if (stitches_.size() == stitches_.capacity()) stitches_.reserve(2 * stitches_.size() + 1);

  if (exceeds(1)) evict(false);
  if (!tryMap(*stitch, handles)) {
    evict(true);
    if (!tryMap(*stitch, handles)) return nullptr;
  }
  stitch->mapped = handles.size();
  mappedPages_ += handles.size();
  return stitches_.emplace_back(std::move(stitch)).get();
}

bool StitchCache::tryMap(Stitch& stitch, const std::vector<PageHandle>& handles) {
  const Size bytes = handles.size() * table_.pageSize();
  const std::optional<Address> address = device_.reserveAddresses(bytes);
  if (!address) return false;
  try {
    stitch.address = *address;
    if (device_.mapPages(*address, handles.data(), handles.size(), table_.pageSize())) return true;
  } catch (...) {
    device_.freeAddresses(*address, bytes);
    throw;
  }
  device_.freeAddresses(*address, bytes);
  return false;
}

bool StitchCache::exceeds(std::size_t factor) const {
  return mappedPages_ > factor * pageBound_ || stitches_.size() > factor * kMaxCachedStitches;
}

void StitchCache::evict(bool all) {
  for (const auto& stream : streams_) stream->poll();
  const auto complete = [&](const Stamp& stamp) { return streams_.isComplete(stamp); };
  while (all || exceeds(1)) {
    Stitch* victim = nullptr;
    for (const auto& stitch : stitches_) {
      if (stitch->users == 0 && (victim == nullptr || stitch->lastUse < victim->lastUse) &&
          std::all_of(stitch->work.begin(), stitch->work.end(), complete)) {
        victim = stitch.get();
      }
    }
    if (victim == nullptr) return;
    unmap(*victim, [](PageIndex) { return true; });
    eraseUnmapped();
  }
}

void StitchCache::dropAliases(const std::vector<bool>& leaving) noexcept {
  for (const auto& stitch : stitches_) unmap(*stitch, [&](PageIndex p) { return leaving[p]; });
  eraseUnmapped();
}

template <class Leaving>
void StitchCache::unmap(Stitch& stitch, const Leaving& leaving) noexcept {
  const Size pageSize = table_.pageSize();
  std::vector<PageIndex>& pages = stitch.pages;
  for (std::size_t first = 0, end = 0; first < pages.size(); first = ++end) {
    for (; end < pages.size() && pages[end] != Stitch::kUnmapped && leaving(pages[end]); end++) {
      pages[end] = Stitch::kUnmapped;
    }
    if (end > first) device_.unmapPages(stitch.address + first * pageSize, end - first, pageSize);
    stitch.mapped -= end - first;
    mappedPages_ -= end - first;
  }
  if (stitch.mapped == 0) device_.freeAddresses(stitch.address, pages.size() * pageSize);
}

void StitchCache::eraseUnmapped() noexcept {
  const auto unmapped = [](const std::unique_ptr<Stitch>& stitch) { return stitch->mapped == 0; };
  stitches_.erase(std::remove_if(stitches_.begin(), stitches_.end(), unmapped), stitches_.end());
}

bool StitchCache::consistent() const {
  std::size_t total = 0;
  for (const auto& stitch : stitches_) {
    std::size_t mapped = 0;
    for (const PageIndex page : stitch->pages) {
      if (page == Stitch::kUnmapped) continue;
      if (!table_.has(page)) return false;
      mapped++;
    }
    if (mapped == 0 || mapped != stitch->mapped) return false;
    total += mapped;
  }
  return total == mappedPages_;
}

}  // namespace vrampool
