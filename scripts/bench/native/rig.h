// A fresh allocator on a device of a chosen size, and the replay of calls through it.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "native/allocators.h"
#include "native/gpu.h"
#include "native/workload.h"

namespace bench {

/// One for each process, since PyTorch's allocator and the driver's pool are process-wide.
class Rig {
 public:
  /// A capacity of 0 is the whole device.
  Rig(const AllocatorFactory& open, std::uint64_t capacity, std::size_t streams);

  Gpu& gpu() { return gpu_; }
  Allocator& allocator() { return *allocator_; }

  /// `buffers` has an entry for each slot.
  void apply(const Op& op, std::vector<Buffer>& buffers) {
    Buffer& buffer = buffers[op.slot];
    if (op.isAlloc == 0) {
      allocator_->free(buffer, op.bytes, streams_[op.stream]);
      return;
    }
    buffer = allocator_->alloc(op.bytes, streams_[op.stream]);
    if (buffer.address == 0) throw Exhausted();
  }

  void play(const std::vector<Op>& ops, std::vector<Buffer>& buffers) {
    for (const Op& op : ops) apply(op, buffers);
  }

 private:
  Gpu gpu_;
  Gpu::Current current_{gpu_};
  std::vector<std::uint64_t> streams_{0};
  std::unique_ptr<Allocator> allocator_;
};

class Stopwatch {
 public:
  [[nodiscard]] double ns() const {
    return std::chrono::duration<double, std::nano>(Clock::now() - start_).count();
  }
  [[nodiscard]] double ms() const { return ns() / 1e6; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace bench
