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
  *slab = {memory, bucketSize, memory->address, nullptr, nullptr, 0, 0, nullptr, nullptr};
  memory->source = Source::Slab;
  memory->stream = stream.index;
  memory->use.slab = slab;
  list(slab);
  stream.users++;
  count_++;
  spareBytes_ += memory->size;
  return slab;
}

void Slabs::close(Slab* slab) {
  Stream& stream = heap_.streams()[slab->stream()];
  unlist(slab);
  stream.users--;
  count_--;
  spareBytes_ -= slab->memory->size;
  heap_.records().recycleChain(slab->firstSpare, slab->lastSpare, slab->spareCount);
  heap_.give(slab->memory, stream);
  slab->memory = nullptr;
  slab->next = spare_;
  spare_ = slab;
}

void Slabs::shrink() {
  forEachNewest([&](Slab& slab) {
    if (slab.untouched == slab.memory->end()) return;
    heap_.prepare(1);
    spareBytes_ -= slab.memory->end() - slab.untouched;
    heap_.give(heap_.split(slab.memory, slab.untouched - slab.memory->address),
               heap_.streams()[slab.stream()]);
    if (!slab.hasRoom()) unlist(&slab);
  });
}

}  // namespace vrampool
