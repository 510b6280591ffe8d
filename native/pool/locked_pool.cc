#include "pool/locked_pool.h"

#include <algorithm>
#include <utility>

#include "alloc/arena/fence.h"

namespace vrampool {

void LockedPool::throwClosed() { throw Error(ErrorCode::Closed, "The pool is closed."); }

Allowance& LockedPool::allowance() {
  const Parts& parts = **this;
  allowance_.limit = parts.bounds.ceiling();
  if (overdraws())
    allowance_.limit = std::max(allowance_.limit, parts.store.committed() + overdraft_);
  allowance_.reserve = parts.bounds.reserve();
  return allowance_;
}

void LockedPool::overdraw(Size bytes) {
  overdraft_ = roundUp(bytes, (*this)->store.smallestPage());
  (*this)->quota.allowExcess();
}

void LockedPool::unlock() noexcept {
  beginHold();
  guard_.unlock();
}

// close() needs the lock to see that the hold has ended, so the parts are still there.
void LockedPool::relock() noexcept {
  guard_.lock();
  endHold();
  (*this)->store.lookAtGroup();
  allowance();
}

bool LockedPool::execute(std::unique_ptr<DriverOperation> operation) {
  if (!operation) return false;
  PageStore& store = (*this)->store;
  if (overdraws()) store.settle();
  if (!store.claim()) {
    allowance();
    return false;
  }
  const std::uint32_t claims = operation->claimsMemory() ? 1 : 0;
  bool done = false;
  Size before = 0;
  {
    core_.claims_ += claims;
    // Destroying the operation commits what it did and undoes the rest, which needs the lock.
    const ScopeExit end([&] {
      core_.claims_ -= claims;
      core_.claimsEnded_ += claims;
      before = store.reserved();
      operation.reset();
      store.settle();
      if (claims > 0 && std::exchange(core_.claimsWatched_, false))
        (*this)->notifier.announceRoom();
      store.lookAtGroup();
      allowance();
    });
    unlocked([&] { done = operation->execute(); });
  }
  if (store.reserved() > before)
    (*this)->notifier.announceGrowth(store.reserved() - before, store.reserved());
  return done;
}

bool LockedPool::awaitClaim() {
  if (core_.claims_ == 0) return false;
  allowance_.beforeWaiting();
  await([this, ended = core_.claimsEnded_] { return core_.claimsEnded_ != ended; });
  return true;
}

bool LockedPool::fence() { return execute(waitForDevice((*this)->streams, allowance_)); }

void LockedPool::refuseFence(const std::string& needs) const {
  const std::string cause = needs + " needs a wait for the whole GPU, ";
  if (!setup().config().deviceWaits) {
    throw Error(ErrorCode::Config,
                cause + "which deviceWaits (VRAMPOOL_DEVICE_WAITS) forbids. Use the pool's own " +
                    "streams or adopted ones.");
  }
  throw Error(ErrorCode::Timeout,
              cause + "which would spoil a graph capture that may be under way. Try again later.");
}

void LockedPool::awaitFrees(bool lastResort) {
  auto operation = waitForFrees((*this)->streams, allowance_, lastResort);
  if (operation) allowance_.beforeWaiting();
  execute(std::move(operation));
}

void LockedPool::awaitKnownStreams() { execute(waitForKnownStreams((*this)->streams)); }

bool LockedPool::reclaim(Shortfall shortfall) {
  Reclaimer* const reclaimer = core_.reclaimer_;
  PageStore& store = (*this)->store;
  const bool modelsMayGive =
      shortfall.purpose == Shortfall::For::Allocation && !(*this)->models.empty();
  if (reclaimer == nullptr || (store.group() == nullptr && !modelsMayGive)) return false;
  shortfall.mayFence = allowance_.mayFence;
  shortfall.deviceRefused = store.refused();
  bool again = false;
  unlocked([&] { again = reclaimer->makeRoom(shortfall, waitId_); });
  if (again) store.forgetRefusal();
  return again;
}

Size LockedPool::deviceFreeBytes() {
  Size bytes = 0;
  unlocked([&, &device = *(*this)->device, group = (*this)->store.group()] {
    if (group != nullptr) group->lookForDeaths();
    try {
      if (!device.faulted()) bytes = device.freeBytes();
    } catch (const Error&) {
      bytes = 0;
    }
  });
  return bytes;
}

}  // namespace vrampool
