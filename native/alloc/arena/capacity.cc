// What an arena's free memory could serve.
#include <algorithm>
#include <unordered_map>

#include "alloc/arena/arena.h"

namespace vrampool {
namespace {

/// Free blocks side by side, with what would become free under pressure.
class Runs {
 public:
  struct Run {
    const Block* first;
    const Block* last;
    Address begin;

    [[nodiscard]] Size size() const { return last->end() - begin; }
  };

  /// The block will be free from this address on.
  void expect(const Block& block, Address from) {
    Address& known = freeFrom_.try_emplace(&block, from).first->second;
    known = std::min(known, from);
  }
  [[nodiscard]] const std::unordered_map<const Block*, Address>& expected() const {
    return freeFrom_;
  }

  /// The block must be available.
  [[nodiscard]] Run around(const Block* block) const {
    Run run{block, block, 0};
    while (startsFree(run.first) && endsFree(run.first->prev)) run.first = run.first->prev;
    while (startsFree(run.last->next)) run.last = run.last->next;
    run.begin = isFree(run.first) ? run.first->address : freeFrom_.at(run.first);
    return run;
  }
  [[nodiscard]] bool endsFree(const Block* block) const {
    return isFree(block) || freeFrom_.count(block) != 0;
  }
  [[nodiscard]] bool startsFree(const Block* block) const {
    return isFree(block) || (endsFree(block) && freeFrom_.at(block) == block->address);
  }

 private:
  std::unordered_map<const Block*, Address> freeFrom_;
};

// Returns the largest bucket that could be had.
Size expectUnderPressure(Runs& runs, const Slabs& slabs, const Deferrals& deferrals) {
  Size bucket = 0;
  slabs.forEachNewest([&](const Slab& slab) {
    bucket = std::max(bucket, slab.bucketSize);
    if (slab.untouched < slab.memory->end()) runs.expect(*slab.memory, slab.untouched);
  });
  std::unordered_map<const Slab*, std::uint32_t> waiting;
  deferrals.forEachWaiting([&](const Block& buffer) {
    if (buffer.source == Source::Heap) {
      runs.expect(buffer, buffer.address);
    } else if (buffer.source == Source::Stitch) {
      for (const Block* piece = buffer.use.nextPiece; piece != nullptr;
           piece = piece->use.nextPiece) {
        runs.expect(*piece, piece->address);
      }
    } else if (buffer.source == Source::Slab) {
      const Slab& slab = *buffer.use.slab;
      bucket = std::max(bucket, slab.bucketSize);
      if (++waiting[&slab] == slab.liveCount) runs.expect(*slab.memory, slab.memory->address);
    }
  });
  return bucket;
}

// What the run has in whole pages or segments that its blocks, each by itself, have not.
Size uncounted(const Heap& heap, const Runs::Run& run) {
  const bool wholeSegment =
      run.first->prev == nullptr && run.last->next == nullptr && run.begin == run.first->address;
  Size bytes = wholeSegment ? run.size() : 0;
  if (heap.pages() != nullptr) bytes = heap.pages()->wholeBytes(run.begin, run.last->end());
  for (const Block* block = run.first; block != run.last->next; block = block->next) {
    if (isFree(block)) bytes -= heap.wholeBytesIn(*block);
  }
  return bytes;
}

}  // namespace

Arena::Capacity Arena::capacity(Size growth, Size owed) {
  Runs runs;
  Size largest = expectUnderPressure(runs, slabs, deferrals);
  heap.descendAll([&](const Block* block) {
    largest = std::max(largest, block->size);
    return false;
  });

  Size joinable = heap.wholeBytes();
  const std::vector<Block*>& seams = heap.seams();
  std::vector<const Block*> seeds(seams.begin(), seams.end());
  for (const auto& [block, from] : runs.expected()) seeds.push_back(block);
  std::sort(seeds.begin(), seeds.end(),
            [](const Block* a, const Block* b) { return a->address < b->address; });
  Address covered = 0;
  for (const Block* seed : seeds) {
    if (seed->address < covered) continue;
    const Runs::Run run = runs.around(seed);
    covered = run.last->end();
    largest = std::max(largest, run.size());
    joinable += uncounted(heap, run);
  }
  largest = std::max(largest, excess(joinable, owed) + growth);

  // Filling an unmapped range also gains the part-pages beside it, which counts only if it takes
  // most of the growth.
  for (const Block* unmapped : backing->unmappedRanges(growth)) {
    Size size = std::min(unmapped->size, growth);
    if (size == unmapped->size && runs.startsFree(unmapped->next))
      size += runs.around(unmapped->next).size();
    if (runs.endsFree(unmapped->prev)) size += runs.around(unmapped->prev).size();
    largest = std::max(largest, size);
  }
  return {largest, joinable};
}

Size Arena::wholeBytesWith(Size pageSize) const {
  const Address base = heap.pages()->base();
  Size bytes = 0;
  heap.descendAll([&](const Block* block) {
    bytes +=
        excess(roundDown(block->end() - base, pageSize), roundUp(block->address - base, pageSize));
    return block->size >= pageSize;
  });
  return bytes;
}

}  // namespace vrampool
