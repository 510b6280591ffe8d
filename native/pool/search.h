// One request's search for memory in an arena, across the times that it lets go of the lock.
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

  /// Calls `attempt` with the miss to fill in, until that gives a block or nothing more can be
  /// done. It must keep the block before it returns.
  template <class Attempt>
  bool run(const Attempt& attempt) {
    const Size reserved = locked_->store.reserved();
    const auto restore = [&] {
      const bool lost = !locked_.pool().closed && locked_->store.reserved() < reserved;
      if (std::exchange(miss_.trades, 0) > 0 ? !locked_.pool().closed : lost)
        restoreReserve(locked_);
    };
    bool found = false;
    try {
      found = loop(attempt);
    } catch (...) {
      restore();
      throw;
    }
    restore();
    return found;
  }

  /// From the cache, or else by the steps after a miss.
  Answer ask() {
    Block* cached = arena_.hit(*miss_.stream, miss_.size);
    if (cached != nullptr) return cached;
    locked_.pool().settleCalls();
    locked_->store.lookAtGroup();
    locked_.allowance();
    return arena_.miss(miss_);
  }
  [[nodiscard]] const Miss& miss() const { return miss_; }

 private:
  template <class Attempt>
  bool loop(const Attempt& attempt) {
    for (;;) {
      locked_->device->requireHealthy();
      Answer answer = attempt(miss_);
      if (answer.block != nullptr) return true;
      if (answer.need) {
        locked_.execute(std::move(answer.need));
      } else if (miss_.size == 0 ||
                 !(takeFromOthers() || locked_.awaitClaim() || goToLastResort())) {
        return false;
      }
    }
  }

  // Only the shared arena can join its own pages.
  bool takeFromOthers() {
    return gatherFreePages(locked_, miss_.size, &arena_ == &locked_->arena ? &arena_ : nullptr,
                           miss_.lastResort);
  }

  bool goToLastResort() {
    const bool more = locked_->streams.anyForeignBusy() || miss_.capturing;
    if (!more || std::exchange(miss_.lastResort, true)) return false;
    miss_.fences = 0;
    return true;
  }

  LockedPool& locked_;
  Arena& arena_;
  Miss miss_;
};

}  // namespace vrampool
