// The settings that a pool opened with.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "device/device.h"
#include "pool/pool_config.h"

namespace vrampool {

/// Nothing changes after open(), so it needs no lock, and it can be read after the pool has closed.
class Setup {
 public:
  /// Throws Error(Config) for a setting that no device could take.
  Setup(Device& device, const PoolConfig& asked, WarningSink warn);

  /// Resolves the layout, the page size and the limit, and calls `openParts`. If that throws Error
  /// with pages, it may be called again with segments.
  void open(Device& device, const std::function<void(bool mixedPages)>& openParts);

  [[nodiscard]] const PoolConfig& config() const { return config_; }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  void warn(const std::string& message) const {
    if (warn_) warn_(message);
  }

  /// The limit before it was capped and rounded. Without one, it is above any device's size.
  [[nodiscard]] Size askedLimit() const { return askedLimit_; }
  [[nodiscard]] Size largestLimit() const { return std::min(info_.totalBytes, kMaxLimit); }
  /// The smallest page that the device takes, or 0 in the segments layout.
  [[nodiscard]] Size leastPageSize() const { return leastPageSize_; }
  [[nodiscard]] bool pagesFailed() const { return pagesFailed_; }

 private:
  void resolve(Layout layout, Size pageSize);

  PoolConfig config_;
  const DeviceInfo info_;
  const WarningSink warn_;
  const Size askedLimit_;
  Size leastPageSize_ = 0;
  bool pagesFailed_ = false;
};

}  // namespace vrampool
