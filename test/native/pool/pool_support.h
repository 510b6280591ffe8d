// What the allocator's tests share.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "device/cuda_device.h"
#include "device/simulated_device.h"
#include "native/support/standin_test.h"
#include "native/support/throws_error.h"
#include "pool/pool.h"
#include "transfer/copy.h"

namespace vrampool::test {

inline PoolConfig limitOf(Size mebibytes, Layout layout = Layout::Pages, Size maxSplitMiB = 0) {
  PoolConfig config;
  config.limit = mebibytes * kMiB;
  config.limitOrigin = "the limit option";
  config.layout = layout;
  config.maxSplitSize = maxSplitMiB * kMiB;
  return config;
}

inline Allocation take(Pool& pool, Size mebibytes, StreamId stream = kDefaultStream) {
  return pool.alloc({mebibytes * kMiB, stream});
}

/// Fills the pool with buffers of one size, frees every other one and returns the rest.
inline std::vector<Allocation> checkerboard(Pool& pool, Size bytes) {
  std::vector<Allocation> all;
  while (const Allocation buffer = pool.tryAlloc({bytes})) all.push_back(buffer);
  std::vector<Allocation> kept;
  for (std::size_t i = 0; i < all.size(); i++) {
    if (i % 2 == 1) {
      kept.push_back(all[i]);
    } else {
      pool.free(all[i].handle);
    }
  }
  return kept;
}

inline void fill(Pool& pool, const Allocation& buffer, std::uint8_t value) {
  fillBuffer(InFlightUse(pool, buffer.handle), value);
}

/// Whether the buffer has `value` at both ends and in each mebibyte.
inline bool holds(Pool& pool, const Allocation& buffer, std::uint8_t value) {
  const InFlightUse inFlight(pool, buffer.handle);
  for (Size offset = 0; offset < inFlight.bytes() + kMiB; offset += kMiB) {
    std::uint8_t found = 0;
    readBuffer(inFlight, std::min(offset, inFlight.bytes() - 1), &found, 1);
    if (found != value) return false;
  }
  return true;
}

/// The error with which a call runs out of memory.
template <class Call>
OutOfMemory refusalOf(const Call& call) {
  try {
    call();
  } catch (const OutOfMemory& error) {
    return error;
  }
  throw std::logic_error("The call did not run out of memory");
}

inline testing::AssertionResult says(const std::exception& error, const std::string& text) {
  return testing::AssertionResult(std::string(error.what()).find(text) != std::string::npos)
         << error.what();
}

}  // namespace vrampool::test
