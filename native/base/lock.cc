#include "base/lock.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace vrampool {
namespace {

constexpr int kSpinRounds = 200;
constexpr int kPausesPerRound = 32;
constexpr std::chrono::microseconds kNap{50};

void pause(int times) {
  for (int i = 0; i < times; i++) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
}

}  // namespace

void Lock::contend() noexcept {
  for (int round = 0;; round = std::min(round + 1, kSpinRounds)) {
    // Staying away lets the owner finish several calls while the pool is in its cache.
    if (round < kSpinRounds) {
      pause(kPausesPerRound);
    } else {
      std::this_thread::sleep_for(kNap);
    }
    if (owner_.load(std::memory_order_relaxed) == std::thread::id() && tryLock()) return;
  }
}

}  // namespace vrampool
