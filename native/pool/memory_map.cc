#include <algorithm>
#include <unordered_map>

#include "pool/inspect.h"

namespace vrampool {
namespace {

bool isShown(const Block& block) { return block.isLive() || block.isDeferred(); }

Extent extentOf(const Block& buffer) {
  Extent extent{buffer.address, buffer.size};
  extent.stream = buffer.stream;
  extent.state = Extent::State::Deferred;
  if (!buffer.isLive()) return extent;
  extent.state = Extent::State::Live;
  extent.requestedBytes = extent.bufferBytes = buffer.use.requested;
  extent.bufferAddress = buffer.address;
  extent.tag = buffer.use.tag;
  extent.model = buffer.use.model;
  return extent;
}

/// The extents of the buffers that lie inside a Taken block, by that block.
using Contents = std::unordered_map<const Block*, std::vector<Extent>>;

void addPieces(const Block& buffer, Contents& contents) {
  Size unassigned = extentOf(buffer).requestedBytes;
  for (const Block* piece = buffer.use.nextPiece; piece != nullptr; piece = piece->use.nextPiece) {
    Extent extent = extentOf(buffer);
    extent.address = piece->address;
    extent.size = piece->size;
    extent.requestedBytes = std::min(unassigned, piece->size);
    unassigned -= extent.requestedBytes;
    if (buffer.isLive()) extent.state = Extent::State::Stitched;
    contents[piece].push_back(extent);
  }
}

void addDrawn(const Block& buffer, Contents& contents) {
  const Reservation& reservation = *buffer.use.reservation;
  const Size begin = buffer.address - reservation.address;
  Size unassigned = extentOf(buffer).requestedBytes;
  Reservations::forEachPiece(
      reservation, begin, begin + buffer.size, [&](Size offset, const Block* piece) {
        Extent extent = extentOf(buffer);
        extent.address = piece->address + excess(begin, offset);
        extent.size = std::min(begin + buffer.size, offset + piece->size) - std::max(begin, offset);
        extent.requestedBytes = std::min(unassigned, extent.size);
        unassigned -= extent.requestedBytes;
        if (buffer.isLive() && reservation.stitched != nullptr)
          extent.state = Extent::State::Stitched;
        contents[piece].push_back(extent);
      });
}

void appendContents(const Block& block, std::vector<Extent>& inside, std::vector<Extent>& extents) {
  std::sort(inside.begin(), inside.end(),
            [](const Extent& a, const Extent& b) { return a.address < b.address; });
  Address next = block.address;
  const auto spareUntil = [&](Address end) {
    if (end > next)
      extents.push_back({next, end - next, 0, 0, 0, Extent::State::Spare, block.stream});
  };
  for (const Extent& extent : inside) {
    spareUntil(extent.address);
    extents.push_back(extent);
    next = extent.address + extent.size;
  }
  spareUntil(block.end());
}

}  // namespace

MemoryMap mapMemory(const Parts& parts) {
  Contents contents;
  parts.records.forEach([&](const Block& block) {
    if (!isShown(block)) return;
    if (block.source == Source::Slab) contents[block.use.slab->memory].push_back(extentOf(block));
    if (block.source == Source::Stitch) addPieces(block, contents);
    if (block.source == Source::Reservation) addDrawn(block, contents);
  });

  MemoryMap map{{}, parts.ledger.tagNames(), {std::string()}};
  // Each list of blocks, with the address from which its pages are evicted.
  std::vector<std::pair<const Block*, Address>> lists;
  for (const Block* first : parts.arenas.shared().backing->firstBlocks())
    lists.emplace_back(first, ~Address{0});
  for (const Model& model : parts.models) {
    map.modelNames.push_back(parts.models.shownName(model.id()));
    if (model.arena() != nullptr)
      lists.emplace_back(model.arena()->pages().first(), model.residency().boundary());
  }
  for (const auto& [first, end] : lists) {
    for (const Block* block = first; block != nullptr && block->address < end;
         block = block->next) {
      if (!block->hasMemory()) continue;
      if (block == first || !block->prev->hasMemory()) {
        map.regions.push_back({block->address, 0, {}});
      }
      Region& region = map.regions.back();
      region.size += block->size;
      if (block->state != BlockState::Taken && !isShown(*block)) {
        const StreamIndex stream = block->stream == kIdleIndex ? kDefaultIndex : block->stream;
        region.extents.push_back(
            {block->address, block->size, 0, 0, 0, Extent::State::Free, stream});
      } else if (isShown(*block)) {
        region.extents.push_back(extentOf(*block));
      } else {
        appendContents(*block, contents[block], region.extents);
      }
      Extent& last = region.extents.back();
      const Size evicted = excess(block->end(), end);
      region.size -= evicted;
      last.size -= evicted;
      last.requestedBytes = std::min(last.requestedBytes, last.size);
    }
  }
  std::sort(map.regions.begin(), map.regions.end(),
            [](const Region& a, const Region& b) { return a.address < b.address; });
  return map;
}

}  // namespace vrampool
