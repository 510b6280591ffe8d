// What a pool keeps for one model.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "alloc/arena/arena.h"
#include "pool/stats.h"
#include "residency/residency.h"

namespace vrampool {

/// A closed model's place goes to another once its last buffer is freed. The arena stays with it.
struct Model {
  std::string name;
  /// For a numbered copy, the name without the number. Otherwise empty.
  std::string copyOf;
  TagId label = kNoTag;  ///< The name, for a recorder.
  /// As the scheduler last said. It is never Asleep, since the residency knows that.
  ModelState state = ModelState::Closed;
  bool forgotten = false;
  Size scratchBytes = 0;

  std::unique_ptr<Arena> arena;
  Residency residency;
  std::uint32_t allocating = 0;  ///< Calls under way that will add to its resident buffers.

  [[nodiscard]] ModelState shownState() const {
    return state == ModelState::Awake && residency.detached() ? ModelState::Asleep : state;
  }
  /// By a copy or an allocation. It cannot begin to leave meanwhile.
  [[nodiscard]] bool inUse() const {
    return allocating > 0 || (arena && arena->deferrals.anyAnchored());
  }
  [[nodiscard]] bool has(const Block& block) const {
    return arena && arena->pages().range().contains(block.address);
  }
  [[nodiscard]] Size pageBytes() const { return arena ? arena->pages().bytes() : 0; }
  [[nodiscard]] Size mappedBytes() const {
    return arena ? pageBytes() - arena->pages().awayBytes() : 0;
  }
};

}  // namespace vrampool
