// What a pool keeps for one model.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "alloc/arena/arena.h"
#include "pool/stats.h"
#include "residency/swap_store.h"

namespace vrampool {

/// A closed model's place goes to another once its last buffer is freed. The arena stays with it.
struct Model {
  std::string name;
  /// For a numbered copy, the name without the number. Otherwise empty.
  std::string copyOf;
  TagId label = kNoTag;  ///< The name, for a recorder.
  ModelState state = ModelState::Closed;
  bool forgotten = false;
  /// The largest peaks of its leases: the ordinary and the resident ones.
  Size learned = 0;
  Size learnedResident = 0;
  Size wanted = 0;  ///< By a lease that was refused, for the next one alone.
  Size scratchBytes = 0;

  std::unique_ptr<Arena> arena;
  bool untouchable = false;  ///< From the start of a sleep to the end of the wake.
  /// The arena's pages may be missing, so nothing but a sleep or a wake may use it. Its buffers are
  /// not in the pool's totals.
  bool away = false;
  Size awayBytes = 0;                     ///< Of those buffers.
  std::unique_ptr<SwapStore::Copy> copy;  ///< Only a sleep or a wake uses it, without the lock.

  [[nodiscard]] bool has(const Block& block) const {
    return arena && arena->pages().range().contains(block.address);
  }
  [[nodiscard]] Size pageBytes() const { return arena ? arena->pages().bytes() : 0; }
  [[nodiscard]] Size mappedBytes() const {
    return arena ? pageBytes() - arena->pages().awayBytes() : 0;
  }
};

}  // namespace vrampool
