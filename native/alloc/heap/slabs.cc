#include "alloc/heap/slabs.h"

namespace vrampool {

// An open list is circular. Slabs join at its head, so the newest, which was opened when the list
// was empty and alone has untouched buckets, is its last.
void Slabs::list(Slab* slab) {
  Slab*& head = openList(*slab);
  slab->next = head != nullptr ? head : slab;
  slab->prev = head != nullptr ? head->prev : slab;
  slab->next->prev = slab->prev->next = slab;
  head = slab;
}

void Slabs::unlist(Slab* slab) {
  Slab*& head = openList(*slab);
  slab->prev->next = slab->next;
  slab->next->prev = slab->prev;
  if (head == slab) head = slab->next != slab ? slab->next : nullptr;
}

Slab* Slabs::open(Stream& stream, Size bucketSize, Block* memory) {
  Slab* slab = spare_;
  spare_ = slab->next;
  *slab = {memory, bucketSize, memory->address, nullptr, nullptr, nullptr, 0, 0, nullptr, nullptr};
  memory->source = Source::Slab;
  memory->stream = stream.index;
  memory->use.slab = slab;
  list(slab);
  stream.users++;
  count_++;
  freeBytes_ += memory->size;
  return slab;
}

void Slabs::retire(Slab* slab) {
  unlist(slab);
  heap_.streams()[slab->stream()].users--;
  count_--;
  freeBytes_ -= slab->memory->size - slab->liveCount * slab->bucketSize;
  slab->memory = nullptr;
  slab->next = std::exchange(spare_, slab);
}

void Slabs::close(Slab* slab) {
  Block* memory = slab->memory;
  heap_.records().recycleChain(slab->firstFree, slab->lastFree, slab->freeCount);
  retire(slab);
  heap_.give(memory, heap_.streams()[memory->stream]);
}

Block* Slabs::dissolve(Slab* slab) {
  Block* memory = slab->memory;
  Stream& stream = heap_.streams()[memory->stream];
  Block* first = memory->next;
  for (Block* bucket = slab->highest; bucket != nullptr; bucket = bucket->prev) {
    bucket->next = std::exchange(first, bucket);
    bucket->sizeClass = memory->sizeClass;
    bucket->source = Source::Heap;
  }
  first->prev = memory->prev;
  if (memory->prev != nullptr) memory->prev->next = first;
  if (memory->next != nullptr) memory->next->prev = slab->highest;

  // Downwards, since a merge recycles the higher of two records.
  for (Block *bucket = slab->highest, *end = memory->prev; bucket != end;) {
    Block* block = std::exchange(bucket, bucket->prev);
    if (block->state != BlockState::Unused) continue;
    if (stream.busy()) {
      heap_.give(block, stream);
    } else {
      heap_.giveAs(block, kIdleIndex, kNothingPending);
    }
  }
  retire(slab);
  heap_.records().recycle(memory);
  return first;
}

void Slabs::shrink() {
  forEachNewest([&](Slab& slab) {
    if (slab.untouched == slab.memory->end()) return;
    heap_.prepare(1);
    freeBytes_ -= slab.memory->end() - slab.untouched;
    heap_.give(heap_.split(slab.memory, slab.untouched - slab.memory->address),
               heap_.streams()[slab.stream()]);
    if (!slab.hasRoom()) unlist(&slab);
  });
}

}  // namespace vrampool
