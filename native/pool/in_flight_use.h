// Ways to use a buffer in work that runs without the pool's lock.
#pragma once

#include <cstdint>
#include <optional>

#include "pool/pool.h"

namespace vrampool {

struct Block;

/// Keeps a buffer's memory from being recycled, even if the buffer is freed. It may be made on one
/// thread and dropped on another, and it does not delay close(). The Pool object must outlive it.
class InFlightUse {
 public:
  InFlightUse(Pool& pool, Handle buffer) : InFlightUse(*pool.core_, buffer) {}
  InFlightUse(PoolCore& core, Handle buffer);
  InFlightUse(InFlightUse&& other) noexcept;
  InFlightUse& operator=(InFlightUse&&) = delete;
  ~InFlightUse();

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] Size bytes() const { return bytes_; }
  /// The buffer's own stream as it was, or the default stream if that belongs to another runtime.
  [[nodiscard]] StreamHandle stream() const { return stream_; }
  /// Throws Error(InvalidArgument) unless the range lies inside the buffer.
  void requireRange(Size offset, Size bytes) const;

 private:
  friend class Access;
  PoolCore* core_;
  Block* block_ = nullptr;
  Address address_ = 0;
  Size bytes_ = 0;
  StreamHandle stream_ = 0;
};

/// Keeps the pool and the stream of a buffer in flight open. Closing either waits for it, so it
/// lives only for the length of a copy.
class Access {
 public:
  explicit Access(const InFlightUse& use);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  [[nodiscard]] Device& device() const { return *device_; }
  /// The buffer's own stream, or the default stream if that belongs to another runtime.
  [[nodiscard]] StreamHandle stream() const { return stream_; }
  [[nodiscard]] bool foreign() const { return foreign_; }
  /// Throws Error(InvalidArgument) if waiting for the stream would spoil a graph.
  void requireNoCapture() const;
  /// Waits for the stream. If that fails, it waits for the device, so that no queued copy outlives
  /// its host memory, and then throws.
  void finish() const;

 private:
  PoolCore* core_;
  Device* device_ = nullptr;
  Stream* accessed_ = nullptr;  ///< Its fields may be read only with the pool's lock.
  StreamHandle stream_ = 0;
  bool foreign_ = false;
};

}  // namespace vrampool
