#include "residency/swap_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

namespace vrampool {
namespace {

template <class Call, class Byte>
int inFull(const Call& call, int file, Byte* data, Size bytes, Size offset) {
  for (Size done = 0; done < bytes;) {
    const ssize_t step = call(file, data + done, bytes - done, static_cast<off_t>(offset + done));
    if (step == 0) return EIO;
    if (step < 0 && errno != EINTR) return errno;
    done += std::max<ssize_t>(step, 0);
  }
  return 0;
}

}  // namespace

int SwapFile::take(Size bytes, Extent& extent) {
  std::string path = folder_ + "/vrampool-XXXXXX";
  int code = EINTR;
  {
    const std::lock_guard lock(mutex_);
    extent = free_.extract(bytes);
    if (!extent) {
      extent = free_.extract(free_.emplace(bytes, end_));
      end_ += bytes;
    }
    if (taken_++ == 0) file_ = mkostemp(path.data(), O_CLOEXEC);
    if (taken_ == 1 && (file_ < 0 || unlink(path.c_str()) != 0)) code = errno;
    while (code == EINTR) {
      code = posix_fallocate(file_, static_cast<off_t>(extent.mapped()), static_cast<off_t>(bytes));
    }
    if (code != 0 && taken_ == 1) {
      if (file_ >= 0) close(std::exchange(file_, -1));
      taken_ = end_ = 0;
      extent = {};
    }
  }
  if (code != 0 && extent) giveBack(std::exchange(extent, {}));
  return code;
}

void SwapFile::giveBack(Extent extent) noexcept {
  // A file system without holes keeps the blocks for the next extent of this size.
  fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent.mapped()),
            static_cast<off_t>(extent.key()));
  const std::lock_guard lock(mutex_);
  free_.insert(std::move(extent));
  if (--taken_ > 0) return;
  close(std::exchange(file_, -1));
  free_.clear();
  end_ = 0;
}

bool SwapFile::hasRoomFor(Size bytes) const {
  struct statvfs disk {};
  return fstatvfs(file_, &disk) == 0 && Size{disk.f_bavail} * disk.f_frsize >= bytes;
}

int SwapFile::read(Size offset, std::uint8_t* data, Size bytes) const {
  return inFull(pread, file_, data, bytes, offset);
}

int SwapFile::write(Size offset, const std::uint8_t* data, Size bytes) const {
  return inFull(pwrite, file_, data, bytes, offset);
}

}  // namespace vrampool
