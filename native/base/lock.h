// The pool's lock.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace vrampool {

/// A cache hit is over in less time than a std::mutex takes to lock and unlock, so this costs one
/// atomic operation. A waiter backs off from spinning to sleeping.
class Lock {
 public:
  void lock() noexcept {
    if (!tryLock()) contend();
  }
  void unlock() noexcept { owner_.store({}, std::memory_order_release); }
  [[nodiscard]] bool heldByThisThread() const noexcept {
    return owner_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

 private:
  bool tryLock() noexcept {
    std::thread::id none;
    return owner_.compare_exchange_strong(none, std::this_thread::get_id(),
                                          std::memory_order_acquire);
  }
  void contend() noexcept;

  std::atomic<std::thread::id> owner_{};
};

using Guard = std::unique_lock<Lock>;

}  // namespace vrampool
