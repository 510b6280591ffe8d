#include "native/rig.h"

#include <thread>

namespace bench {

Rig::Rig(const AllocatorFactory& open, std::uint64_t capacity, std::size_t streams) {
  // Until a process has had a second thread, glibc's locks skip their atomic instructions. Node
  // and the CUDA driver both start threads, so no user sees that speed.
  std::thread([] {}).join();
  while (streams_.size() < streams) streams_.push_back(gpu_.createStream());
  allocator_ = open(gpu_, gpu_.confine(capacity));
  for (std::size_t i = 1; i < streams; ++i) streams_[i] = allocator_->adopt(streams_[i]);
}

}  // namespace bench
