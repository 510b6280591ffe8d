// Bytes kept for one piece of work.
#pragma once

#include <cstdint>
#include <thread>

#include "alloc/heap/block.h"

namespace vrampool {

enum class BudgetKind : std::uint8_t {
  Admit,          ///< Work that belongs to no model, unless it inherits one.
  Measure,        ///< Keeps no bytes, and learns the size that its work would need.
  Lease,          ///< A use of a model, whose buffers end with the work.
  ResidentLease,  ///< A use of a model, whose buffers stay with the model as its state.
  Load,           ///< Its buffers are the model's weights.
  Tally,          ///< Keeps no bytes, and only counts plain buffers.
};

/// The record of one budget. Quota owns it, and keeps sums over `size` and the drawn bytes, so only
/// Quota may change those.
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
  Size lent = 0;  ///< The sizes of the budgets that run on its bytes.
  Size drawn = 0;
  Size drawnByTag = 0;  ///< The part of `drawn` that has the budget's own tag.
  Size peakDrawn = 0;
  Size wanted = 0;  ///< Work that was refused needs at least this much.

  /// The bytes that it keeps from other work. A borrower's are kept by its lender.
  [[nodiscard]] Size kept() const { return lender == nullptr ? size : 0; }
  [[nodiscard]] Size undrawn() const { return excess(kept(), drawn); }
  [[nodiscard]] Size undrawnByTag() const { return excess(kept(), drawnByTag); }
  /// Whether its buffers stay with its model, and sleep with that.
  [[nodiscard]] bool resident() const { return role != Role::Running; }
  /// Whether a trace shows it. A replay needs only the budgets that keep bytes or a model.
  [[nodiscard]] bool traced() const {
    return payer == this && kind != BudgetKind::Measure && kind != BudgetKind::Tally;
  }
  /// While it is open, its model cannot move.
  [[nodiscard]] bool holdsModel() const {
    return model != kNoModel && (lender == nullptr || lender->model != model);
  }
};

}  // namespace vrampool
