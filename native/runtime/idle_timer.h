// The thread that gives idle memory back.
#pragma once

#include <chrono>
#include <future>
#include <thread>

#include "pool/pool.h"

namespace vrampool {

/// Calls Pool::releaseIdle() once in each period, until it is destroyed or the pool is closed.
class IdleTimer {
 public:
  IdleTimer(Pool& pool, std::chrono::milliseconds period);
  IdleTimer(const IdleTimer&) = delete;
  IdleTimer& operator=(const IdleTimer&) = delete;
  ~IdleTimer();

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

}  // namespace vrampool
