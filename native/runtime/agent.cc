#include "runtime/agent.h"

#include <pthread.h>

namespace vrampool {

void Agent::start() {
  const std::lock_guard lock(mutex_);
  if (stopped_ || thread_.joinable()) return;
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), name_);
    for (std::uint32_t seen = futex_.word; !stopped_; seen = futex_.word)
      futex_.wait(seen, round_());
  });
}

void Agent::stop() noexcept {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (!thread.joinable()) return;
  wake();
  thread.join();
}

}  // namespace vrampool
