#include "alloc/backing/stitch_cache.h"

#include <algorithm>

#include "base/reserve_one_more.h"

namespace vrampool {
namespace {

// The cache has aliases of up to this many times the limit, within what a process can map.
constexpr Size kAliasesPerPage = 16;
constexpr std::size_t kMaxAliasedPages = 24576;
constexpr std::size_t kMaxCachedStitches = 2048;

// Where the run of free pages that ends at `end` begins, looking no further back than `stop`.
std::size_t freeBackTo(const Stitch& stitch, std::size_t end, std::size_t stop,
                       const StitchCache::FreeBlocks& freeBlockOf) {
  for (; end > stop; end--) {
    const PageIndex page = stitch.pages[end - 1];
    if (page == Stitch::kUnmapped || freeBlockOf[page] == nullptr) break;
  }
  return end;
}

template <class Visit>
void forEachMapped(const Stitch& stitch, const Visit& visit) {
  for (std::size_t i = 0; i < stitch.pages.size(); i++) {
    if (stitch.pages[i] != Stitch::kUnmapped) visit(i);
  }
}

}  // namespace

std::size_t Stitch::endFor(std::size_t first, Size size) const {
  return std::lower_bound(offsets.begin(), offsets.end(), offsets[first] + size) - offsets.begin();
}

void Stitch::noteWork(Stamp stamp) noexcept {
  const auto known = std::find_if(work.begin(), work.end(),
                                  [&](const Stamp& other) { return other.stream == stamp.stream; });
  if (known == work.end()) return work.push_back(stamp);
  *known = stamp;
}

void Teardown::run(Device& device) const noexcept {
  unmapAll(device, aliases);
  for (const auto& stitch : emptied) device.freeAddresses(stitch->address, stitch->capacity);
}

std::optional<StitchWindow> StitchCache::find(Size size, const FreeBlocks& freeBlockOf) {
  for (const auto& [stitch, length] : versions_) {
    // Checking each window from its end lets a taken page rule out every window that has it.
    for (std::size_t first = 0, checked = 0;
         stitch->offsets[first] + size <= stitch->offsets[length];) {
      const std::size_t end = stitch->endFor(first, size);
      const std::size_t free = freeBackTo(*stitch, end, checked, freeBlockOf);
      if (free == checked) {
        stitch->lastUse = ++clock_;
        return StitchWindow{stitch, first};
      }
      first = free;
      checked = end;
    }
  }
  return std::nullopt;
}

std::optional<StitchWindow> StitchCache::findStart(Size size, const FreeBlocks& freeBlockOf) const {
  std::optional<StitchWindow> best;
  Size longest = 0;
  if (exceeds(load(), 1)) return best;  // Only a new stitch makes the cache evict.
  for (const auto& stitch : stitches_) {
    const std::size_t first = freeBackTo(*stitch, stitch->pages.size(), 0, freeBlockOf);
    const Size length = stitch->offsets.back() - stitch->offsets[first];
    if (length > longest && stitch->offsets[first] + size <= stitch->capacity) {
      best = {stitch.get(), first};
      longest = length;
    }
  }
  return best;
}

void StitchCache::prepare(Stitch& stitch, std::size_t morePages) {
  reserveOneMore(stitches_);
  reserveOneMore(versions_);
  stitch.pages.reserve(stitch.pages.size() + morePages);
  stitch.offsets.reserve(stitch.offsets.size() + morePages);
}

void StitchCache::noteMapped(Stitch& stitch, const std::vector<PageIndex>& pages) noexcept {
  for (const PageIndex page : pages) {
    stitch.pages.push_back(page);
    stitch.offsets.push_back(stitch.offsets.back() + table_.sizeOf(page));
    mappedBytes_ += table_.sizeOf(page);
  }
  stitch.mappedPages += pages.size();
  mappedPages_ += pages.size();
  stitch.lastUse = ++clock_;
  versions_.push_back({&stitch, stitch.pages.size()});
}

bool StitchCache::exceeds(const Load& load, std::size_t factor) const {
  return load.versions > factor * kMaxCachedStitches ||
         load.bytes > factor * kAliasesPerPage * limit_ ||
         (load.pages > factor * kMaxAliasedPages && load.bytes > factor * limit_);
}

template <class Stitches, class Leaves>
Teardown StitchCache::drop(const Stitches& stitches, const Leaves& leaves) {
  Teardown teardown;
  teardown.emptied.reserve(stitches.size());
  for (const auto& stitch : stitches) {
    forEachMapped(*stitch, [&](std::size_t i) {
      if (!leaves(stitch->pages[i])) return;
      teardown.aliases.push_back({stitch->address + stitch->offsets[i], {0, stitch->sizeOf(i)}});
    });
  }

  // Nothing from here on can fail.
  for (const auto& stitch : stitches) {
    forEachMapped(*stitch, [&](std::size_t i) {
      if (!leaves(stitch->pages[i])) return;
      stitch->pages[i] = Stitch::kUnmapped;
      stitch->mappedPages--;
      mappedPages_--;
      mappedBytes_ -= stitch->sizeOf(i);
    });
  }
  const auto outdated = [](const Version& version) { return version.stitch->mappedPages == 0; };
  versions_.erase(std::remove_if(versions_.begin(), versions_.end(), outdated), versions_.end());
  for (auto& stitch : stitches_) {
    if (stitch->mappedPages == 0) teardown.emptied.push_back(std::move(stitch));
  }
  stitches_.erase(std::remove(stitches_.begin(), stitches_.end(), nullptr), stitches_.end());
  return teardown;
}

Teardown StitchCache::evict(bool all) {
  Load left = load();
  if (!all && !exceeds(left, 1)) return {};
  for (const auto& stream : streams_) stream->poll();
  const auto complete = [&](const Stamp& stamp) { return streams_.isComplete(stamp); };
  std::vector<Stitch*> victims;
  bool anyBusy = false;
  for (const auto& stitch : stitches_) {
    if (stitch->users > 0) continue;
    const bool idle = std::all_of(stitch->work.begin(), stitch->work.end(), complete);
    if (idle) victims.push_back(stitch.get());
    anyBusy = anyBusy || !idle;
  }
  std::sort(victims.begin(), victims.end(),
            [](const Stitch* a, const Stitch* b) { return a->lastUse < b->lastUse; });

  auto victim = victims.begin();
  for (; victim != victims.end() && (all || exceeds(left, 1)); ++victim) {
    left.versions--;
    left.pages -= (*victim)->mappedPages;
    forEachMapped(**victim, [&](std::size_t i) { left.bytes -= (*victim)->sizeOf(i); });
  }
  victims.erase(victim, victims.end());
  Teardown teardown = drop(victims, [](PageIndex /*page*/) { return true; });
  stuck_ = anyBusy && exceeds(load(), 2);
  return teardown;
}

Teardown StitchCache::dropAliases(const std::vector<bool>& leaving) {
  return drop(stitches_, [&](PageIndex page) { return leaving[page]; });
}

void StitchCache::clear() noexcept {
  for (const auto& stitch : stitches_) {
    forEachMapped(*stitch, [&](std::size_t i) {
      device_.unmapPages(stitch->address + stitch->offsets[i], 1, stitch->sizeOf(i));
    });
    device_.freeAddresses(stitch->address, stitch->capacity);
  }
}

bool StitchCache::consistent() const {
  std::size_t total = 0;
  for (const auto& stitch : stitches_) {
    std::size_t sound = 0;
    std::vector<bool> seen(table_.extent());
    forEachMapped(*stitch, [&](std::size_t i) {
      const PageIndex page = stitch->pages[i];
      if (!table_.has(page) || table_.sizeOf(page) != stitch->sizeOf(i) || seen[page]) return;
      seen[page] = true;
      sound++;
    });
    if (sound == 0 || sound != stitch->mappedPages) return false;
    total += sound;
  }
  return total == mappedPages_;
}

}  // namespace vrampool
