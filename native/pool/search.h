// One request's search of the pool's own memory. What it takes from idle models and from other
// members is in allocate.cc.
#pragma once

#include <utility>

#include "pool/trimmer.h"

namespace vrampool {

class Search {
 public:
  Search(LockedPool& locked, Arena& arena)
      : locked_(locked), arena_(arena), miss_(locked.allowance()) {
    miss_.refusedBefore = locked->store.refused();
    miss_.lastResort = locked->device->fencesAreHarmless();
  }

  /// Calls `attempt` until it gives a block, or nothing is left to try. The lock is let go between
  /// attempts, so each fills in the miss anew, and must take its block before it returns. One that
  /// leaves the size 0 ends the search.
  template <class Attempt>
  bool run(const Attempt& attempt) {
    const Size reservedBefore = locked_->store.reserved();
    bool found = false;
    try {
      found = repeat(attempt);
    } catch (...) {
      if (!locked_.closed()) restoreReserve(reservedBefore);
      throw;
    }
    restoreReserve(reservedBefore);
    return found;
  }

  /// For an attempt: the arena's cache, or else its steps after a miss.
  Answer askArena() {
    if (Block* cached = arena_.hit(*miss_.stream, miss_.size)) return cached;
    locked_->calls.settle();
    locked_->store.lookAtGroup();
    locked_.allowance();
    return arena_.miss(miss_);
  }
  [[nodiscard]] const Miss& miss() const { return miss_; }

 private:
  template <class Attempt>
  bool repeat(const Attempt& attempt) {
    for (;;) {
      locked_->device->requireHealthy();
      Answer answer = attempt(miss_);
      if (answer.block != nullptr) return true;
      if (answer.operation) {
        locked_.execute(std::move(answer.operation));
      } else if (miss_.size == 0 || !findCauseToRetry()) {
        return false;
      }
    }
  }

  /// What is left when the arena can do no more, in order: the free pages of other arenas, memory
  /// that another call has claimed, and a fence.
  bool findCauseToRetry() {
    // Only the shared arena can join its own pages.
    Arena* joins = &arena_ == &locked_->arenas.shared() ? &arena_ : nullptr;
    if (Trimmer(locked_).gatherFreePages(miss_.size, joins, miss_.lastResort)) return true;
    if (locked_.awaitClaim()) return true;
    const bool fenceCouldHelp = locked_->streams.anyForeignBusy() || miss_.capturing;
    if (!fenceCouldHelp || std::exchange(miss_.lastResort, true)) return false;
    miss_.fences = 0;
    return true;
  }

  /// A trade gives up memory before it takes other memory, which may leave the reserve short.
  void restoreReserve(Size reservedBefore) {
    if (miss_.trades > 0 || locked_->store.reserved() < reservedBefore)
      locked_->bounds.restoreReserve(locked_);
  }

  LockedPool& locked_;
  Arena& arena_;
  Miss miss_;
};

}  // namespace vrampool
