#include <map>
#include <set>
#include <stdexcept>

#include "pool/inspect.h"

namespace vrampool {
namespace {

void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("Broken invariant: ") + invariant);
}

/// What the arenas add up to.
struct Sums {
  Size mapped = 0;
  std::map<TagId, Ledger::Totals> tags;
  std::map<ModelId, Ledger::ModelTotals> models;
  std::map<ModelId, Size> saved;
  std::map<BudgetId, Size> drawn;
  std::map<StreamIndex, std::uint64_t> users;
};

class Validator {
 public:
  Validator(Parts& parts, Arena& arena, Sums& sums)
      : parts_(parts), arena_(arena), heap_(arena.heap), sums_(sums), users_(sums.users) {
    for (const Block* seam : heap_.seams()) seams_.insert(seam);
  }

  void run() {
    for (const Block* first : arena_.backing->firstBlocks()) checkList(first);
    const bool pages = !parts_.store.segments();
    require(!pages || backed_ == arena_.pages().bytes(), "an arena counts its pages");
    sums_.mapped += backed_ - (pages ? arena_.pages().evictedBytes() : 0);
    require(arena_.backing->consistent(), "the layout's tables match the blocks");
    checkBins();
    heap_.records().forEach([&](const Block& block) {
      if (block.isBuffer()) checkBuffer(block);
      if (block.state == BlockState::Unsettled) records_++;
    });
    checkSlabs();
    if (&arena_ == &parts_.arenas.shared()) {
      for (const Reservation& reservation : parts_.reservations.all())
        checkReservation(reservation);
    }
    require(taken_.empty(),
            "every taken block belongs to a slab, a reservation or a stitched buffer");
    require(records_ == heap_.records().size() - heap_.records().spare(), "no record is lost");
    require(deferred_ == arena_.deferrals.deferredBytes(), "the deferred bytes are exact");
    for (const auto& [block, entry] : arena_.deferrals.entries()) {
      for (const Stamp& use : entry.uses) users_[use.stream]++;
    }
  }

 private:
  void checkList(const Block* block) {
    for (; block != nullptr; block = block->next) {
      records_ += block->index != 0 && block->state != BlockState::Unsettled ? 1 : 0;
      if (const Block* next = block->next) {
        require(next->prev == block && next->address == block->end(), "neighbours touch");
      }
      if (!block->hasMemory()) continue;
      require(block->state != BlockState::Unused, "a listed record is in use");
      require(block->size > 0 && block->size % kAlignment == 0 && block->address % kAlignment == 0,
              "blocks are aligned and not empty");
      backed_ += block->size;
      if (block->state == BlockState::Taken) taken_.insert(block);
      if (block->state == BlockState::Claimed) users_[block->stream]++;
      if (isFree(block)) checkFree(*block);
    }
  }

  void checkFree(const Block& block) {
    free_.insert(&block);
    whole_ += heap_.wholeBytesIn(block);
    const Block* next = block.next;
    require(!isFree(next) || seams_.count(&block) + seams_.count(next) > 0, "every seam is known");
    require(!isFree(next) || next->stream != block.stream || next->sizeClass != block.sizeClass ||
                block.sizeClass == SizeClass::Whole,
            "free neighbours of one stream and size class are merged");
    require(block.stream != kIdleIndex || block.free.pending.epoch == 0,
            "idle blocks have no work");
    require(parts_.streams[block.stream].kind != StreamKind::Vacant,
            "a vacant stream holds nothing");
  }

  void checkBins() {
    for (const auto& stream : parts_.streams) {
      for (const SizeClass sizeClass : kSizeClasses) {
        require(heap_.bins(stream->index, sizeClass).consistent(),
                "bins are ordered and match their bitmaps");
        heap_.descend(stream->index, sizeClass, [&](const Block* block) {
          require(free_.erase(block) == 1 && block->stream == stream->index &&
                      block->sizeClass == sizeClass,
                  "a bin holds its own free blocks");
          return true;
        });
      }
    }
    require(whole_ == heap_.wholeBytes(), "the wholly free bytes are exact");
    require(free_.empty(), "every free block can be found");
  }

  void checkBuffer(const Block& block) {
    users_[block.stream]++;
    records_ += block.source != Source::Heap ? 1 : 0;
    require(block.use.requested <= block.size || block.isExternal(), "a buffer fits its block");
    require(block.use.tracked == (arena_.deferrals.entries().count(&block) == 1),
            "tracked buffers are known");
    if (block.isLive()) {
      count(block);
    } else if (block.isDeferred()) {
      require(block.use.tracked, "a deferred buffer waits for something");
      deferred_ += block.use.allocated();
    }
    if (block.source == Source::Slab) noteBucket(block);
    if (block.source == Source::Stitch) checkPieces(block);
  }

  void count(const Block& buffer) {
    const UseFields& use = buffer.use;
    const Model& model = parts_.models[use.model];
    sums_.drawn[use.budget] += use.allocated();
    if (use.model != kNoModel) {
      Ledger::ModelTotals& totals = sums_.models[use.model];
      (use.role == Role::Running ? totals.running : totals.loaded) += use.allocated();
      totals.buffers++;
    }
    const Ledger::Totals saved =
        model.inArena(buffer) ? model.residency().savedPartOf(buffer) : Ledger::Totals{};
    sums_.saved[use.model] += saved.allocated;
    sums_.tags[use.tag].add({use.requested, use.allocated(), 1}, 1);
    sums_.tags[use.tag].add(saved, kMinus);
  }

  void checkReservation(const Reservation& reservation) {
    for (const auto& [offset, piece] : reservation.pieces) {
      require(taken_.erase(piece) == 1, "a reservation's memory is taken, once");
    }
    records_ += reservation.stitched != nullptr ? 1 : 0;
    Size top = reservation.top();
    for (const Block* suballocation = reservation.last; suballocation != nullptr;
         suballocation = suballocation->prev, records_++) {
      require(suballocation->end() == std::exchange(top, suballocation->address),
              "suballocations touch");
      if (suballocation->state != BlockState::Taken || suballocation->source != Source::Reservation)
        continue;
      Size covered = 0;
      Reservations::forEachPiece(reservation, suballocation->address, suballocation->end(),
                                 [&](Size offset, const Block* piece) {
                                   covered += std::min(suballocation->end(), offset + piece->size) -
                                              std::max(suballocation->address, offset);
                                 });
      require(covered == suballocation->size, "a buffer in a reservation has its memory");
    }
    require(top == 0, "suballocations start at 0");
  }

  void checkPieces(const Block& buffer) {
    Size bytes = 0;
    for (const Block* piece = buffer.use.nextPiece; piece != nullptr;
         piece = piece->use.nextPiece) {
      require(taken_.erase(piece) == 1, "a stitch's pages are taken in the main range, once");
      bytes += piece->size;
    }
    require(bytes >= buffer.size && bytes - buffer.size < parts_.store.largestPage(),
            "a stitch has all of its pages");
  }

  void noteBucket(const Block& bucket) {
    const Slab& slab = *bucket.use.slab;
    require(bucket.size == slab.bucketSize && bucket.address >= slab.memory->address &&
                bucket.end() <= slab.untouched && buckets_[&slab].insert(bucket.address).second,
            "buckets lie apart, inside their slab");
    require(!bucket.isBuffer() || bucket.stream == slab.stream() || bucket.use.tracked,
            "a bucket of another stream waits for that stream");
  }

  void checkSlabs() {
    std::set<const Slab*> open;
    for (const auto& stream : parts_.streams) {
      for (Size size = kAlignment; size <= kLargestBucket; size += kAlignment) {
        const Slab* slab = arena_.slabs.withRoom(stream->index, size);
        while (slab != nullptr && open.insert(slab).second) slab = slab->next;
      }
    }
    require(buckets_.size() == arena_.slabs.count(), "no slab is empty");
    Size freeBytes = 0;
    for (auto& [slab, addresses] : buckets_) {
      users_[slab->stream()]++;
      freeBytes += slab->memory->size - slab->liveCount * slab->bucketSize;
      require(taken_.erase(slab->memory) == 1, "a slab's memory is taken");
      require(addresses.size() == slab->liveCount, "a slab counts its buckets");
      require(slab->hasRoom() == (open.erase(slab) == 1), "the slabs with room are listed");
      const Block* bucket = slab->firstFree;
      for (std::uint32_t i = 0; i < slab->freeCount; i++, bucket = bucket->next)
        noteBucket(*bucket);
      require(addresses.size() * slab->bucketSize == slab->untouched - slab->memory->address,
              "no bucket is lost");
      records_ += slab->freeCount;
    }
    require(freeBytes == arena_.slabs.freeBytes(), "the free bytes are exact");
    require(open.empty(), "only slabs in use are listed");
  }

  Parts& parts_;
  Arena& arena_;
  Heap& heap_;
  Sums& sums_;
  std::map<StreamIndex, std::uint64_t>& users_;
  Size whole_ = 0;
  Size backed_ = 0;
  Size deferred_ = 0;
  std::size_t records_ = 0;
  std::set<const Block*> seams_;
  std::set<const Block*> free_;
  std::set<const Block*> taken_;
  std::map<const Slab*, std::set<Address>> buckets_;
};

void checkAccounts(const Parts& parts, Sums& sums) {
  const auto same = [](const Ledger::Totals& a, const Ledger::Totals& b) {
    return a.requested == b.requested && a.allocated == b.allocated && a.buffers == b.buffers;
  };
  Ledger::Totals all;
  for (TagId tag = 0; parts.ledger.hasTag(tag); tag++) {
    require(same(sums.tags[tag], parts.ledger.tagTotals(tag)), "each tag's figures are exact");
    all.add(sums.tags[tag], 1);
  }
  require(same(all, parts.ledger.totals()), "the totals are exact");
  for (const Model& model : parts.models) {
    const ModelId id = model.id();
    const Ledger::ModelTotals& totals = parts.ledger.modelTotals(id);
    const Ledger::ModelTotals& found = sums.models[id];
    require(found.resident() == totals.resident() && found.running == totals.running &&
                found.buffers == totals.buffers && sums.saved[id] == model.residency().savedBytes(),
            "each model's figures are exact");
  }
  for (const auto& [id, budget] : parts.quota.budgets()) {
    require(budget.drawn == sums.drawn[id], "each budget counts its buffers");
  }
  for (const auto& stream : parts.streams) {
    require(stream->users == sums.users[stream->index], "each stream counts its buffers");
  }
}

}  // namespace

void validateParts(Parts& parts) {
  Sums sums;
  for (Arena* arena : parts.arenas.all()) Validator(parts, *arena, sums).run();
  const PageStore& store = parts.store;
  const Size unmapped = store.freeBytes() + store.arriving() + store.reused() + store.external();
  require(sums.mapped + unmapped == store.reserved(),
          "the blocks and the free pages add up to the reserved bytes");
  require(parts.quota.lowered() || store.committed() <= parts.quota.limit(),
          "the reserved bytes are within the limit");
  checkAccounts(parts, sums);
}

}  // namespace vrampool
