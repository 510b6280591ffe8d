#include "runtime/idle_timer.h"

#include <exception>

namespace vrampool {

IdleTimer::IdleTimer(Pool& pool, std::chrono::milliseconds period)
    : thread_([this, &pool, period] {
        while (sleep(period) && !pool.closed()) {
          try {
            pool.releaseIdle();
          } catch (const std::exception&) {
            // Nobody is there to tell. A lasting fault shows in stats() and in the next call.
          }
        }
      }) {}

IdleTimer::~IdleTimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

bool IdleTimer::sleep(std::chrono::milliseconds period) {
  std::unique_lock lock(mutex_);
  return !wake_.wait_for(lock, period, [this] { return stopping_; });
}

}  // namespace vrampool
