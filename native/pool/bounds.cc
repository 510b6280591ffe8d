#include "pool/bounds.h"

#include "base/format.h"
#include "base/scope_exit.h"
#include "pool/trimmer.h"

namespace vrampool {

void Bounds::setLimit(Size bytes, Size addresses) {
  const Size page = setup_.config().pageSize;
  const Size limit = roundDown(std::min(bytes, setup_.largestLimit()), page);
  if (limit == 0) {
    throw Error(
        ErrorCode::InvalidArgument,
        "A limit of " + formatSize(bytes) + " is less than one page of " + formatSize(page) + ".");
  }
  if (limit > addresses) {
    throw Error(ErrorCode::Config, "Cannot raise the limit to " + formatSize(limit) +
                                       ": the device gave the pool addresses for " +
                                       formatSize(addresses) + " only.");
  }
  if (bytes > setup_.largestLimit()) {
    setup_.warn("The " + formatSize(bytes) +
                " of setLimit() is more than the device has, so the limit is " + formatSize(limit) +
                ".");
  }
  if (limit < reserve_) {
    setup_.warn("The limit of " + formatSize(limit) +
                " is below the reserve, which is lowered to it.");
  }
  limitOrigin_ = "setLimit";
  askedLimit_ = bytes;
  reserve_ = std::min(reserve_, limit);
  quota_.setLimit(limit);
  store_.setFloor(std::min(reserve_, store_.floor()));
  if (Allotment* group = store_.group()) group->setLimit(askedLimit());
}

bool Bounds::raiseReserve(LockedPool& locked, Size bytes) {
  locked.await([&] { return !raising_; });
  raising_ = true;
  const ScopeExit end([&] {
    if (!locked.closed()) raising_ = false;
    locked.notifyWaiters();
  });
  locked->device->requireHealthy();
  if (bytes > askedLimit()) return false;
  const Size target = std::min(roundUp(bytes, setup_.config().pageSize), quota_.limit());
  const auto missing = [&] { return excess(target, store_.reserved()); };
  // In a group, other members may have some of the device to give.
  if (missing() > kDriverStep && missing() > locked.deviceFreeBytes() &&
      store_.group() == nullptr) {
    return false;
  }

  // The limit may be lowered whenever the lock is let go.
  const Size reservedBefore = store_.reserved();
  const Size peakBefore = store_.peak();
  const Size reserveBefore = reserve_;
  const auto undo = [&] {
    reserve_ = std::min(reserveBefore, quota_.limit());
    Trimmer(locked).releaseDownTo(reservedBefore);
    store_.setPeak(peakBefore);
  };
  reserve_ = std::min(std::max(reserve_, target), quota_.limit());
  try {
    if (growTo(locked, target)) {
      store_.setFloor(reserve_);
      return true;
    }
  } catch (...) {
    if (!locked.closed()) undo();
    throw;
  }
  undo();
  return false;
}

// If the device refuses, it asks for smaller and smaller pieces.
void Bounds::restoreReserve(LockedPool& locked) {
  const auto missing = [&] { return excess(reserve_, store_.committed()); };
  for (Size piece = missing(); (piece = std::min(piece, missing())) > 0;) {
    if (!grow(locked, piece)) piece = roundDown(piece / 2, store_.smallestPage());
  }
}

bool Bounds::growTo(LockedPool& locked, Size target) {
  while (const Size bytes = std::min(excess(target, store_.reserved()), driverStep(store_))) {
    if (grow(locked, bytes) || locked.awaitClaim()) continue;
    if (!locked.reclaim({Shortfall::For::Reserve, target})) return false;
  }
  return true;
}

bool Bounds::grow(LockedPool& locked, Size bytes) {
  store_.forgetRefusal();
  const Size pages = roundUp(bytes, store_.smallestPage());
  return locked.execute(
      locked->arenas.shared().backing->extend(locked.allowance(), pages, Purpose::Reserve));
}

}  // namespace vrampool
