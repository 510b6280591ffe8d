// A pool's buffers on their way from one thread to another, and who sent them.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "pool/pool.h"

namespace vrampool {

/// Thread-safe. A sender is a number that no other thread ever has, unlike an owner.
class Transit {
 public:
  explicit Transit(Pool& pool) : pool_(pool) {}

  /// Pool::transfer() and Pool::receive().
  Handle send(Handle buffer, std::uint64_t sender);
  BufferInfo receive(Handle token, OwnerId owner);

  [[nodiscard]] std::vector<Handle> sentBy(std::uint64_t sender) const;
  /// For when no thread is left that could receive them.
  void freeAll() noexcept;

 private:
  struct Sent {
    Handle token;
    std::uint64_t sender = 0;
  };

  Pool& pool_;
  mutable std::mutex mutex_;
  std::map<std::uint32_t, Sent> byIndex_;
};

}  // namespace vrampool
