// The allocator that ONNX Runtime calls for one device.
#pragma once

#include <atomic>
#include <optional>

#include "capi/address_pool.h"
#include "onnx/runtime.h"

namespace vrampool::ort {

/// The recent error of an allocation that the text quotes, or null.
std::exception_ptr refusalIn(const std::string& text);

/// Tells that a session of this thread is rebuilt after a refused run. On any other thread, nothing
/// knows which session a refusal has spoiled, so all later requests for GPU memory fail.
void noteThatThreadRebuilds();

/// Until it is given a pool it refuses every request, with an error that names the device. It must
/// outlive the process's sessions.
class PoolAllocator : public Allocator {
 public:
  /// Without `gpu`, it serves the CPU provider.
  PoolAllocator(const Runtime& runtime, std::optional<int> gpu);

  void serveFrom(AddressPool& pool, TagId tag);
  [[nodiscard]] AddressPool* pool() const { return pool_; }
  [[nodiscard]] TagId tag() const { return tag_; }

 private:
  void* take(std::size_t bytes, OrtSyncStream* stream);
  [[nodiscard]] std::optional<StreamHandle> handleOf(OrtSyncStream* stream) const;

  const Runtime& runtime_;
  std::optional<int> gpu_;
  const OrtMemoryInfo* memoryInfo_;
  TagId tag_ = kNoTag;
  std::atomic<AddressPool*> pool_{nullptr};
};

}  // namespace vrampool::ort
