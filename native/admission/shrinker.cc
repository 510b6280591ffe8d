#include "admission/shrinker.h"

#include <utility>

#include "pool/models.h"
#include "transfer/background.h"

namespace vrampool {

Shrinker::~Shrinker() {
  pool_.removeListener(this);
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return !running_; });
}

void Shrinker::shrink() {
  if (Models(pool_).releaseSurplus()) return;
  {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }
  onRoom();
}

void Shrinker::onRoom() noexcept {
  const std::lock_guard lock(mutex_);
  again_ = over_;
  if (!over_ || running_) return;
  try {
    runInBackground([this] { run(); });
    running_ = true;
  } catch (const std::exception&) {
    return;  // The next trim does it.
  }
}

void Shrinker::run() noexcept {
  std::unique_lock lock(mutex_);
  while (std::exchange(again_, false)) {
    lock.unlock();
    bool within = true;
    try {
      pool_.watchForRoom();
      within = Models(pool_).releaseSurplus();
    } catch (const std::exception&) {
      within = pool_.closed();
    }
    lock.lock();
    over_ = !within || again_;
  }
  running_ = false;
  ended_.notify_all();
}

}  // namespace vrampool
