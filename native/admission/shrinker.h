// Brings a pool down to a limit that was lowered, as its buffers are freed.
#pragma once

#include <condition_variable>
#include <mutex>

#include "pool/pool.h"

namespace vrampool {

/// Thread-safe.
class Shrinker : private Listener {
 public:
  explicit Shrinker(Pool& pool) : pool_(pool) { pool_.addListener(this); }
  Shrinker(const Shrinker&) = delete;
  Shrinker& operator=(const Shrinker&) = delete;
  ~Shrinker() override;

  /// Gives back what it can now, and the rest in the background.
  void shrink();

 private:
  void onRoom() noexcept override;
  void run() noexcept;

  Pool& pool_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool over_ = false;
  bool running_ = false;
  bool again_ = false;
};

}  // namespace vrampool
