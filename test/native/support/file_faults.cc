#include "native/support/file_faults.h"

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include <algorithm>

namespace vrampool::test {
namespace {

bool fails() { return ++fileFaults().count == fileFaults().failAt; }

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <class Data>
ssize_t transfer(const char* name, int file, Data data, std::size_t bytes, off_t offset) {
  if (fails()) {
    errno = fileFaults().code;
    return -1;
  }
  return original<ssize_t(int, Data, std::size_t, off_t)>(name)(
      file, data, std::min(bytes, fileFaults().mostBytes), offset);
}

}  // namespace

FileFaults& fileFaults() {
  thread_local FileFaults state;
  return state;
}

extern "C" ssize_t pread(int file, void* data, std::size_t bytes, off_t offset) {
  return transfer("pread", file, data, bytes, offset);
}

extern "C" ssize_t pwrite(int file, const void* data, std::size_t bytes, off_t offset) {
  const ssize_t written = transfer("pwrite", file, data, bytes, offset);
  fileFaults().writtenBytes += std::max<ssize_t>(written, 0);
  return written;
}

extern "C" int fstatvfs(int file, struct statvfs* disk) noexcept {
  const int result = original<int(int, struct statvfs*)>("fstatvfs")(file, disk);
  if (fileFaults().diskIsShort) disk->f_bavail = 0;
  return result;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int posix_fallocate(int file, off_t offset, off_t bytes) {
  if (fails()) return fileFaults().code;
  return original<int(int, off_t, off_t)>("posix_fallocate")(file, offset, bytes);
}

}  // namespace vrampool::test
