// A word on which threads of any process can sleep until it changes.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <optional>

namespace vrampool {

using Clock = std::chrono::steady_clock;

/// All zeros is a valid one, so it can lie in a mapped file.
struct Futex {
  /// It takes no lock.
  void wake() noexcept {
    word++;
    syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
  }
  /// Returns once the word is no longer `seen`, and maybe earlier.
  void wait(std::uint32_t seen, std::optional<Clock::time_point> until) noexcept {
    const std::chrono::nanoseconds left = until.value_or(Clock::time_point()) - Clock::now();
    if (until && left.count() <= 0) return;
    const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
    syscall(SYS_futex, &word, FUTEX_WAIT, seen, until ? &timeout : nullptr);
  }

  std::atomic<std::uint32_t> word;
};

}  // namespace vrampool
