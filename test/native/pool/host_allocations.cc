#include "native/pool/host_allocations.h"

#include <cstdlib>
#include <new>

#include "driver/standin.h"

namespace vrampool::test {

HostAllocations& hostAllocations() {
  thread_local HostAllocations state;
  return state;
}

}  // namespace vrampool::test

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  vrampool::test::HostAllocations& state = vrampool::test::hostAllocations();
  if (state.watching && !standin::isInsideCall() && ++state.count == state.failAt) return nullptr;
  return std::malloc(size == 0 ? 1 : size);
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
