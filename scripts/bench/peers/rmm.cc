// RMM's own pool_memory_resource, with one slab the size of the device.
#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include "native/allocator.h"

class Rmm final : public bench::Allocator {
 public:
  explicit Rmm(std::uint64_t capacity) : pool_(&upstream_, capacity) {}

  bench::Buffer alloc(std::uint64_t bytes, std::uint64_t stream) override try {
    void* pointer = pool_.allocate(bytes, reinterpret_cast<cudaStream_t>(stream));
    return {reinterpret_cast<std::uint64_t>(pointer)};
  } catch (const rmm::out_of_memory&) {
    return {};
  }

  void free(bench::Buffer buffer, std::uint64_t bytes, std::uint64_t stream) override {
    pool_.deallocate(reinterpret_cast<void*>(buffer.address), bytes,
                     reinterpret_cast<cudaStream_t>(stream));
  }

 private:
  rmm::mr::cuda_memory_resource upstream_;
  rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource> pool_;
};

bench::Allocator* openAllocator(std::uint64_t capacity) { return new Rmm(capacity); }
