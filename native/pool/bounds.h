// The most memory that a pool may hold, and the least that it keeps.
#pragma once

#include <algorithm>
#include <string>

#include "accounts/quota.h"
#include "alloc/physical/page_store.h"
#include "pool/setup.h"

namespace vrampool {

class LockedPool;

/// The reserve is never above the limit. The methods that take a LockedPool let go of its lock.
class Bounds {
 public:
  Bounds(const Setup& setup, Quota& quota, PageStore& store)
      : setup_(setup), quota_(quota), store_(store) {}

  /// The limit, less what the other members of a group have.
  [[nodiscard]] Size ceiling() const { return std::min(quota_.limit(), store_.ceiling()); }
  /// The limit as it was asked for: capped by the device's size, but not rounded to pages.
  [[nodiscard]] Size askedLimit() const { return std::min(askedLimit_, setup_.largestLimit()); }
  /// Whether only the device's size bounds the pool, so that raising the limit cannot help.
  [[nodiscard]] bool limitIsDevice() const { return askedLimit_ > setup_.largestLimit(); }
  [[nodiscard]] const std::string& limitOrigin() const { return limitOrigin_; }
  /// Throws unless the limit comes to a page at least, and to no more than `addresses`.
  void setLimit(Size bytes, Size addresses);

  /// The floor that trimming keeps.
  [[nodiscard]] Size reserve() const { return reserve_; }
  /// Takes all of the memory, or none and returns false.
  bool raiseReserve(LockedPool& locked, Size bytes);
  /// Takes again what a trade of pages or segments gave up of the reserve, as far as the device
  /// allows.
  void restoreReserve(LockedPool& locked);

 private:
  bool growTo(LockedPool& locked, Size target);
  bool grow(LockedPool& locked, Size bytes);

  const Setup& setup_;
  Quota& quota_;
  PageStore& store_;
  Size askedLimit_ = setup_.askedLimit();
  std::string limitOrigin_ = setup_.config().limitOrigin;
  Size reserve_ = 0;
  bool raising_ = false;  ///< A raise that fails puts the old reserve back, so one runs at a time.
};

}  // namespace vrampool
