#include "residency/pin_allowance.h"

#include <algorithm>
#include <atomic>

#include "device/host/ram.h"

namespace vrampool {
namespace {

constexpr Size kLargestMargin = 4 * kGiB;

std::atomic<Size> pinnedByProcess{0};

// The kernel cannot take pinned RAM back, so it kills a process when the rest runs out. The margin
// lets servers grow, and covers what unrelated processes pin between this reading and our pinning.
bool hostCanSpare(Size bytes) {
  static const host::Ram& ram = *new host::Ram;  // Models may sleep while the process exits.
  return bytes + std::min(ram.total() / 8, kLargestMargin) <= ram.available();
}

}  // namespace

// A claim is published before the sums are read, so of two at once, one at least sees the other.
bool PinAllowance::claim(Size bytes) {
  if (pinned_ + bytes > limit_ || !hostCanSpare(bytes)) return false;
  pinned_ += bytes;
  const Size byProcess = pinnedByProcess += bytes;
  if (group_) group_->setPinned(pinned_);
  if (!shared_ || std::max(byProcess, group_ ? group_->pinnedByAll() : 0) <= limit_) return true;
  release(bytes);
  return false;
}

void PinAllowance::release(Size bytes) noexcept {
  pinned_ -= bytes;
  pinnedByProcess -= bytes;
  if (group_) group_->setPinned(pinned_);
}

}  // namespace vrampool
