// A pool opened from settings, with what runs beside it: idle release and trace recording.
#pragma once

#include <memory>

#include "config/settings.h"
#include "core/pool.h"

namespace vrampool {

class ManagedPool {
 public:
  /// Chooses the device, opens the pool and takes its reserve, or throws and holds nothing.
  /// Warnings go to warnOnce().
  explicit ManagedPool(const Settings& settings);
  ManagedPool(const ManagedPool&) = delete;
  ManagedPool& operator=(const ManagedPool&) = delete;
  ~ManagedPool();

  Pool& pool() { return *pool_; }
  /// As resolved: no auto and no share is left, and sizes are those that the pool uses.
  [[nodiscard]] const Settings& settings() const { return settings_; }

  /// Closes the pool, stops the timer and completes the trace. Harmless when repeated.
  void close() noexcept;

 private:
  struct Services;
  Settings settings_;
  std::unique_ptr<Pool> pool_;
  std::unique_ptr<Services> services_;
};

}  // namespace vrampool
