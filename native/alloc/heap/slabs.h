// Equal buckets for the smallest requests.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "alloc/heap/heap.h"

namespace vrampool {

/// Requests up to this size come from slabs, one class for each kAlignment.
constexpr Size kLargestBucket = 4 * kKiB;

/// A slab belongs to the stream of its memory, which may always reuse a freed bucket at once.
struct Slab {
  Block* memory;  ///< Null while the record is spare.
  Size bucketSize;
  Address untouched;  ///< No bucket from here on has been handed out yet.
  Block* highest;     ///< The buckets before that, linked through `prev`.
  Block* firstFree;   ///< Freed buckets, linked through `next`.
  Block* lastFree;
  std::uint32_t freeCount;
  std::uint32_t liveCount;
  Slab* prev;  ///< Among the stream's slabs of this class that have room.
  Slab* next;

  [[nodiscard]] StreamIndex stream() const { return memory->stream; }
  [[nodiscard]] bool hasRoom() const { return freeCount > 0 || untouched < memory->end(); }
};

/// Opening and closing a slab take constant time, so an empty one goes back to the heap at once.
class Slabs {
 public:
  explicit Slabs(Heap& heap) : heap_(heap) {}

  void prepareStreams(std::size_t count) { open_.resize(std::max(open_.size(), count)); }

  /// One of the stream's slabs with room and buckets of this size, or null.
  [[nodiscard]] Slab* withRoom(StreamIndex stream, Size size) const {
    return open_[stream][size / kAlignment - 1];
  }

  /// Needs one record.
  Block* take(Slab* slab) {
    Block* bucket = slab->firstFree;
    if (slab->freeCount > 0) {
      slab->firstFree = bucket->next;
      slab->freeCount--;
    } else {
      bucket = heap_.records().take();
      bucket->address = slab->untouched;
      bucket->size = slab->bucketSize;
      bucket->source = Source::Slab;
      bucket->use.slab = slab;
      bucket->prev = std::exchange(slab->highest, bucket);
      slab->untouched += slab->bucketSize;
    }
    slab->liveCount++;
    freeBytes_ -= slab->bucketSize;
    if (!slab->hasRoom()) unlist(slab);
    return bucket;
  }

  void give(Block* bucket) {
    Slab* slab = bucket->use.slab;
    heap_.streams()[slab->stream()].stamp();
    if (!slab->hasRoom()) list(slab);
    bucket->state = BlockState::Unused;
    bucket->next = slab->firstFree;
    slab->firstFree = bucket;
    freeBytes_ += slab->bucketSize;
    if (slab->freeCount++ == 0) slab->lastFree = bucket;
    if (--slab->liveCount == 0) close(slab);
  }

  /// To be called before taking the memory for open(), which then cannot fail.
  void prepare() {
    if (spare_ == nullptr) spare_ = &storage_.emplace_back();
  }
  Slab* open(Stream& stream, Size bucketSize, Block* memory);

  /// Visits the one slab of each stream and class that may have untouched buckets.
  template <class Visit>
  void forEachNewest(const Visit& visit) const {
    for (const auto& classes : open_) {
      for (const Slab* head : classes) {
        if (head != nullptr) visit(*head->prev);
      }
    }
  }
  /// Gives back the buckets at the end of each slab that were never handed out.
  void shrink();
  /// Turns the buckets of a slab that has shrunk into blocks of the heap, where the free ones merge
  /// and serve any size. Returns the first.
  Block* dissolve(Slab* slab);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  /// In buckets that are not handed out.
  [[nodiscard]] Size freeBytes() const { return freeBytes_; }

 private:
  Slab*& openList(const Slab& slab) {
    return open_[slab.stream()][slab.bucketSize / kAlignment - 1];
  }
  void list(Slab* slab);
  void unlist(Slab* slab);
  void close(Slab* slab);
  void retire(Slab* slab);

  Heap& heap_;
  std::vector<std::array<Slab*, kLargestBucket / kAlignment>> open_;  ///< By stream and class.
  Slab* spare_ = nullptr;
  std::uint64_t count_ = 0;
  Size freeBytes_ = 0;
  std::deque<Slab> storage_;
};

}  // namespace vrampool
