// Page-locked host memory, and copies between it and a pool's buffers.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "pool/in_flight_use.h"

namespace vrampool {

/// It keeps its device open, so it may outlive the pool.
class PinnedMemory {
 public:
  /// Null when the host has no room.
  static std::shared_ptr<PinnedMemory> allocate(std::shared_ptr<Device> device, Size bytes);

  PinnedMemory(std::shared_ptr<Device> device, Size bytes);
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();

  /// The start of a range that must lie inside the memory.
  [[nodiscard]] std::uint8_t* range(Size offset, Size bytes) const;
  /// These copy all of it, and return when the data has arrived.
  void upload(const InFlightUse& to);
  void download(const InFlightUse& from);

 private:
  std::shared_ptr<Device> device_;
  Size bytes_;
  std::uint8_t* data_;
  /// Copies that failed may still be queued, so freeing waits for the device unless this is 0.
  std::atomic<std::size_t> unfinished_{0};
};

}  // namespace vrampool
