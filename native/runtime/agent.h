// The thread that acts for a queue, whatever its program is doing.
#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "base/futex.h"

namespace vrampool {

/// Takes a round whenever its futex is woken or the time has come that the last round gave. With
/// neither, it sleeps without a timeout.
class Agent {
 public:
  using Round = std::function<std::optional<Clock::time_point>()>;

  Agent(Futex& futex, const char* name, Round round)
      : futex_(futex), name_(name), round_(std::move(round)) {}
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { stop(); }

  /// Does nothing if it runs or has been stopped. Throws std::system_error if it cannot.
  void start();
  /// It takes no lock.
  void wake() noexcept { futex_.wake(); }
  /// Waits for a round that is under way.
  void stop() noexcept;

 private:
  Futex& futex_;
  const char* const name_;
  const Round round_;
  std::mutex mutex_;
  std::atomic<bool> stopped_{false};
  std::thread thread_;
};

}  // namespace vrampool
