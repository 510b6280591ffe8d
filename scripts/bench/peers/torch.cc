// The caching allocator in PyTorch's own libc10_cuda.so, set up by PYTORCH_CUDA_ALLOC_CONF.
#include <c10/cuda/CUDACachingAllocator.h>

#include "native/allocator.h"

namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*)(DeviceIndex));  // libtorch_cuda.so normally calls this.
}

class Torch final : public bench::Allocator {
 public:
  Torch() {
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    cache_->init(1);
  }

  bench::Buffer alloc(std::uint64_t bytes, std::uint64_t stream) override try {
    void* pointer = cache_->raw_alloc_with_stream(bytes, reinterpret_cast<cudaStream_t>(stream));
    return {reinterpret_cast<std::uint64_t>(pointer)};
  } catch (const c10::OutOfMemoryError&) {
    return {};
  }

  void free(bench::Buffer buffer, std::uint64_t, std::uint64_t) override {
    cache_->raw_delete(reinterpret_cast<void*>(buffer.address));
  }

 private:
  c10::cuda::CUDACachingAllocator::CUDAAllocator* cache_ = c10::cuda::CUDACachingAllocator::get();
};

bench::Allocator* openAllocator(std::uint64_t) { return new Torch; }
