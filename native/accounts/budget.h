// Bytes kept for one piece of work.
#pragma once

#include <cstdint>
#include <thread>

#include "alloc/heap/block.h"

namespace vrampool {

enum class BudgetKind : std::uint8_t {
  Admit,
  Measure,  ///< Keeps nothing.
  Lease,
  ResidentLease,
  Load,
  Tally,  ///< Keeps nothing, and only counts plain buffers.
};

struct Budget {
  BudgetId id = kNoBudget;
  BudgetKind kind = BudgetKind::Admit;
  // What its buffers are counted as.
  TagId tag = kNoTag;
  ModelId model = kNoModel;
  Role role = Role::Running;

  OwnerId owner = kNoOwner;
  std::thread::id thread;
  BudgetId parent = kNoBudget;  ///< The work that it was asked for in.
  Budget* lender = nullptr;     ///< Enclosing work whose bytes it uses, and which outlasts it.
  Budget* payer = this;         ///< The one that its buffers draw on.
  Reservation* reservation = nullptr;  ///< Null if its buffers are resident.
  bool released = false;
  std::uint32_t users = 1;  ///< Its work until released, its borrowers, and calls under way.

  Size size = 0;
  Size lent = 0;
  Size drawn = 0;
  Size drawnByTag = 0;
  Size peakDrawn = 0;
  Size wanted = 0;  ///< Work that was refused needs at least this much.

  [[nodiscard]] Size kept() const { return lender == nullptr ? size : 0; }
  [[nodiscard]] Size undrawn() const { return excess(kept(), drawn); }
  [[nodiscard]] Size undrawnByTag() const { return excess(kept(), drawnByTag); }
  /// While it is open, its model cannot move.
  [[nodiscard]] bool holdsModel() const {
    return model != kNoModel && (lender == nullptr || lender->model != model);
  }
};

}  // namespace vrampool
