// Statistics, and the figures behind an out-of-memory error.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

/// The constructor lets go of the lock to ask the device for its free bytes. The methods keep the
/// lock, so that all of the pool's own figures are from one moment.
class Report {
 public:
  explicit Report(LockedPool& locked)
      : deviceFree_(locked.deviceFreeBytes()), parts_(*locked), setup_(locked.setup()) {}

  [[nodiscard]] Stats stats() const;
  /// Why a request for `bytes` does not fit.
  [[nodiscard]] Shortage shortage(Size bytes, const Account& account,
                                  bool mappingRefused = false) const;

 private:
  void fillIn(PoolFigures& figures) const;
  [[nodiscard]] std::vector<TagStats> tagStats() const;
  /// What the pool could have with this much `growth`, less its buffers and the other budgets.
  [[nodiscard]] Size unclaimed(Size growth, const Budget* payer) const;
  [[nodiscard]] Size largestAllocatable(Size growth, const Budget* payer) const;
  [[nodiscard]] Size smallerPageThatFits(Size size, Size growth) const;
  void findReason(Shortage& s, const Account& account, Size growth) const;

  const Size deviceFree_;
  Parts& parts_;
  const Setup& setup_;
};

}  // namespace vrampool
