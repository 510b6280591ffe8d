// Counts this thread's calls of pread, pwrite and posix_fallocate, and makes one of them fail.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace vrampool::test {

struct FileFaults {
  std::uint64_t count = 0;
  std::uint64_t failAt = 0;  ///< The count at which to fail, or 0.
  int code = ENOSPC;
  std::size_t mostBytes = ~std::size_t{0};  ///< That one call reads or writes.
  std::uint64_t writtenBytes = 0;
  bool diskIsShort = false;  ///< fstatvfs finds nothing free.
};

FileFaults& fileFaults();

}  // namespace vrampool::test
