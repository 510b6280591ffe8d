// The memory that a pool holds: the reserve, trimming, tags and budgets.
#include <algorithm>

#include "core/format.h"
#include "core/pool_state.h"

namespace vrampool {
namespace {

/// A reserve is taken in steps of this size, and other threads get the lock in between.
constexpr Size kReserveStep = 128 * kMiB;
/// What a pool that is in use keeps above twice its recent peak.
constexpr Size kActiveMargin = 32 * kMiB;
constexpr const char* kOverflowTag = "(other)";

// Brings the reserved bytes up to `target`. On failure some pages may have been added.
bool extendTo(PoolState& pool, Guard& guard, Size target) {
  const bool stepwise = pool.config.layout == Layout::Pages;
  const Size step = stepwise ? std::max(kReserveStep, pool.config.pageSize) : target;
  pool.backing().forgetRefusal();
  const Size missing = target - std::min(target, pool.backing().reserved());
  if (missing > step && missing > pool.open->device->freeBytes()) return false;
  while (pool.backing().reserved() < target) {
    if (!pool.backing().extend(std::min(step, target - pool.backing().reserved()))) return false;
    if (pool.backing().reserved() >= target) break;
    yieldLock(guard);
    pool.requireOpen();
  }
  return true;
}

[[noreturn]] void refuseReserve(PoolState& pool, Size bytes) {
  Shortage shortage = pool.shortage(bytes, kNoTag, kNoBudget);
  const bool pastLimit = bytes > pool.askedLimit && !pool.limitIsDevice;
  shortage.reason = pastLimit ? ShortageReason::Limit : ShortageReason::Device;
  shortage.tagLimitBytes = 0;
  shortage.reserving = true;
  pool.refuse(shortage);
}

}  // namespace

void Pool::reserve(Size bytes) {
  PoolState& pool = *state_;
  const std::lock_guard<std::mutex> oneAtATime(pool.reserving);
  Guard guard = pool.enter();
  pool.open->device->requireHealthy();
  if (bytes > pool.askedLimit) refuseReserve(pool, bytes);
  const Size target = std::min(roundUp(bytes, pool.config.pageSize), pool.config.limit);
  const Size floorBefore = pool.backing().floor;
  const Size reservedBefore = pool.backing().reserved();
  const Size peakBefore = pool.backing().peakReserved();
  const auto undo = [&] {
    if (pool.closed) return;
    pool.backing().floor = floorBefore;
    pool.release(guard, reservedBefore);
    pool.backing().setPeak(peakBefore);
  };

  pool.backing().floor = std::max(floorBefore, target);
  try {
    if (extendTo(pool, guard, target)) return pool.announceRoom();
  } catch (...) {
    undo();
    throw;
  }
  undo();
  refuseReserve(pool, bytes);
}

Size PoolState::release(Guard& guard, Size keep) {
  const auto kept = [&] {
    const Size promised = ledger().undrawn() > 0 ? ledger().committed() : 0;
    return roundUp(std::max({keep, backing().floor, promised}), config.pageSize);
  };
  if (open->device->faulted() || backing().reserved() <= kept()) return 0;
  if (allocator().foreignHoldsMemory()) fence(guard);
  const Size before = backing().reserved();
  allocator().release(kept());
  return before - backing().reserved();
}

Size Pool::trim() {
  Guard guard = state_->enter();
  state_->open->device->requireHealthy();
  return state_->release(guard, 0);
}

Size Pool::releaseIdle() {
  Guard guard = state_->enter();
  const std::optional<Size> peak = state_->ledger().takeActivity();
  return state_->release(guard, peak ? 2 * *peak + kActiveMargin : 0);
}

void PoolState::requireTag(TagId tag) {
  if (ledger().hasTag(tag)) return;
  throw Error(ErrorCode::InvalidArgument, "This pool has no tag " + std::to_string(tag) + ".");
}

TagId Pool::tag(const std::string& name) {
  if (name.size() > kMaxTagBytes) {
    throw Error(ErrorCode::InvalidArgument, "A tag has at most " + std::to_string(kMaxTagBytes) +
                                                " bytes, not " + std::to_string(name.size()) + ".");
  }
  PoolState& pool = *state_;
  const Guard guard = pool.enter();
  if (const std::optional<TagId> known = pool.ledger().findTag(name)) return *known;
  const bool full = pool.ledger().tagNames().size() > kMaxTags;
  if (full) {
    if (const std::optional<TagId> other = pool.ledger().findTag(kOverflowTag)) return *other;
    pool.warn("A pool tells " + std::to_string(kMaxTags) +
              " tags apart, and counts later ones as " + quote(kOverflowTag) +
              ". Tag by kind of buffer, not by request.");
  }
  const TagId tag = pool.ledger().addTag(full ? kOverflowTag : name);
  if (pool.recorder != nullptr) pool.recorder->onTag(tag, pool.ledger().tagNames()[tag]);
  return tag;
}

std::string Pool::tagName(TagId tag) const {
  const Guard guard = state_->enter();
  state_->requireTag(tag);
  return state_->ledger().tagNames()[tag];
}

void Pool::setTagLimit(TagId tag, Size bytes) {
  const Guard guard = state_->enter();
  state_->requireTag(tag);
  state_->ledger().setTagLimit(tag, bytes);
  state_->announceRoom();
}

BudgetId Pool::tryHoldBudget(Size bytes, TagId tag, HolderId holder) {
  PoolState& pool = *state_;
  const Guard guard = pool.enter();
  pool.open->device->requireHealthy();
  pool.requireTag(tag);
  const Size size = roundRequest(bytes);
  if (!pool.ledger().admits(size, tag, kNoBudget) || !pool.coversBudgets(size)) return kNoBudget;
  const Size needed = roundUp(pool.ledger().committed() + size, pool.config.pageSize);
  if (needed > pool.backing().reserved()) {
    pool.backing().forgetRefusal();
    if (!pool.backing().extend(needed - pool.backing().reserved())) return kNoBudget;
  }
  return pool.ledger().openBudget(size, tag, holder);
}

void Pool::claimBudget(BudgetId budget) noexcept {
  const Guard guard(state_->lock);
  if (!state_->closed) state_->ledger().claimBudget(budget);
}

void Pool::releaseBudget(BudgetId budget) noexcept {
  const Guard guard(state_->lock);
  if (state_->closed) return;
  state_->ledger().closeBudget(budget);
  state_->announceRoom();
}

}  // namespace vrampool
