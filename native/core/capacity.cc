#include "core/capacity.h"

#include <algorithm>

namespace vrampool {

Capacity measureCapacity(const Foundation& base, Size pageSize, Address origin) {
  std::vector<const Block*> holes;
  for (const auto& stream : base.streams) {
    for (const Zone zone : {Zone::Large, Zone::Small, Zone::Whole}) {
      base.heap.descend(*stream, zone, [&](const Block* block) {
        holes.push_back(block);
        return block->size >= pageSize / 2;
      });
    }
  }
  std::sort(holes.begin(), holes.end(),
            [](const Block* a, const Block* b) { return a->address < b->address; });

  Capacity capacity;
  Address covered = 0;
  for (const Block* first : holes) {
    if (first->address < covered) continue;
    const Block* last = first;
    while (isFree(first->prev)) first = first->prev;
    while (isFree(last->next)) last = last->next;
    covered = last->end();

    const Size size = last->end() - first->address;
    const Size begin = roundUp(first->address - origin, pageSize);
    capacity.largestHole = std::max(capacity.largestHole, size);
    capacity.wholePageBytes += std::max(roundDown(covered - origin, pageSize), begin) - begin;
    if (last == base.heap.top()) capacity.topBytes = size;
    if (first->prev == nullptr && last->next == nullptr) capacity.idleSegmentBytes += size;
  }
  return capacity;
}

}  // namespace vrampool
