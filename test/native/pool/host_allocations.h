// Counts this thread's calls of operator new, and makes one of them fail.
#pragma once

#include <cstdint>

namespace vrampool::test {

/// The stand-in driver's own allocations are neither counted nor failed.
struct HostAllocations {
  std::uint64_t count = 0;
  std::uint64_t failAt = 0;  ///< The count at which to throw, or 0.
  bool watching = false;
};

HostAllocations& hostAllocations();

/// Runs `call` with allocations watched.
template <class Call>
void watchingHostAllocations(const Call& call) {
  struct Watch {
    Watch() { hostAllocations().watching = true; }
    ~Watch() { hostAllocations().watching = false; }
  } watch;
  call();
}

}  // namespace vrampool::test
