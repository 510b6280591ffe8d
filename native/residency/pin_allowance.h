// Decides whether a pool may pin more RAM for its sleeping models.
#pragma once

#include <memory>

#include "alloc/physical/allotment.h"

namespace vrampool {

/// Counts what one pool has pinned. Its calls must come one at a time.
class PinAllowance {
 public:
  /// A `shared` limit bounds the sum over all pools of this process, and the sum over all members
  /// of the pool's group, whatever their devices. Any other limit bounds this pool alone.
  PinAllowance(Size limit, bool shared) : limit_(limit), shared_(shared) {}
  PinAllowance(const PinAllowance&) = delete;
  PinAllowance& operator=(const PinAllowance&) = delete;

  /// Comes before the first claim.
  void join(std::shared_ptr<Allotment> group) { group_ = std::move(group); }

  /// Counts the bytes as pinned, unless they pass the limit or the host cannot spare them now.
  bool claim(Size bytes);
  void release(Size bytes) noexcept;

  [[nodiscard]] Size limit() const { return limit_; }

 private:
  const Size limit_;
  const bool shared_;
  Size pinned_ = 0;
  std::shared_ptr<Allotment> group_;
};

}  // namespace vrampool
