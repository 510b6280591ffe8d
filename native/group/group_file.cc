#include "group/group_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/format.h"

namespace vrampool::group {
namespace {

constexpr const char* kFolder = "/dev/shm";
constexpr int kOpenFlags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
constexpr const char* kStartAfresh =
    " Stop the processes that use it and remove it, or choose another group.";

constexpr off_t kSizeOfFormat1 = 64 + kSlots * 2048;
constexpr std::chrono::seconds kLongestUpgrade{2};

std::string prefix() { return "vrampool-" + std::to_string(geteuid()) + "-"; }

/// A value with a slash is a path already.
std::string pathOf(const std::string& group) {
  return group.find('/') != std::string::npos ? group : kFolder + ("/" + prefix()) + group;
}

std::string describe(int error) { return std::generic_category().message(error) + "."; }

flock lockOn(std::size_t index) {
  flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(index);
  lock.l_len = 1;
  return lock;
}

std::string problemWith(const struct stat& status) {
  if (S_ISLNK(status.st_mode)) return "is a symbolic link. Name the file itself.";
  if (S_ISDIR(status.st_mode)) return "is a folder. Name a file in it.";
  if (!S_ISREG(status.st_mode)) return "is not a regular file.";
  if (status.st_uid != geteuid()) {
    return "belongs to another user (" + std::to_string(status.st_uid) +
           "). All members must run as one user.";
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return "can be written by other users. Make it private with chmod 600.";
  }
  return {};
}

}  // namespace

std::vector<std::string> namedGroups() {
  std::vector<std::string> names;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(kFolder, none)) {
    const std::string name = entry.path().filename();
    if (name.rfind(prefix(), 0) == 0) names.push_back(name.substr(prefix().size()));
  }
  std::sort(names.begin(), names.end());
  return names;
}

/// The process's locks. A forked child would keep them after its parent's death, so it closes them.
class GroupFile::Locks {
 public:
  // Never destroyed: pools may close while the process exits.
  static Locks& all() {
    static Locks* const locks = [] {
      pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                     [] {
                       for (GroupFile* file : all().files) close(file->lock_.exchange(-1));
                       all().mutex.unlock();
                     });
      return new Locks;
    }();
    return *locks;
  }

  std::mutex mutex;
  std::set<GroupFile*> files;
};

GroupFile::GroupFile(const std::string& group, const std::string& origin, IfMissing ifMissing)
    : path_(pathOf(group)), origin_(origin) {
  const bool create = ifMissing == IfMissing::Create;
  descriptor_ = open(path_.c_str(), kOpenFlags | (create ? O_CREAT : 0), S_IRUSR | S_IWUSR);
  const int error = errno;
  try {
    struct stat status {};
    const bool there =
        (descriptor_ >= 0 ? fstat(descriptor_, &status) : lstat(path_.c_str(), &status)) == 0;
    if (const std::string problem = there ? problemWith(status) : ""; !problem.empty()) {
      refuse(problem);
    }
    if (descriptor_ < 0 && !create && error == ENOENT) refuse("does not exist.");
    if (descriptor_ < 0) refuse("cannot be opened: " + describe(error));
    check(create);
  } catch (...) {
    close(descriptor_);
    throw;
  }
  contents_->version = kFormatVersion;
  contents_->magic = kMagic;
}

GroupFile::Header GroupFile::readHeader() const {
  Header header{};
  if (pread(descriptor_, header.data(), sizeof header, 0) < 0)
    refuse("cannot be read: " + describe(errno));
  return header;
}

// A file of format 1 holds nothing that outlives its members, so once they are gone it is emptied.
// The version is written last, and a lock beyond the slots' keeps newcomers from doing this twice.
void GroupFile::upgrade() const {
  flock turn = lockOn(kSlots);
  const Clock::time_point deadline = Clock::now() + kLongestUpgrade;
  while (fcntl(descriptor_, F_OFD_SETLK, &turn) != 0) {
    if (Clock::now() > deadline) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  flock members = lockOn(0);
  members.l_len = kSlots;
  const off_t size = lseek(descriptor_, 0, SEEK_END);
  if (readHeader().front() == 1 && (size == kSizeOfFormat1 || size == sizeof(Contents)) &&
      fcntl(descriptor_, F_OFD_GETLK, &members) == 0 && members.l_type == F_UNLCK) {
    const std::vector<char> zeros(sizeof(Contents) - sizeof(Header));
    const auto writes = [&](const void* data, std::size_t bytes, off_t offset) {
      return pwrite(descriptor_, data, bytes, offset) == static_cast<ssize_t>(bytes);
    };
    if (ftruncate(descriptor_, sizeof(Contents)) != 0 ||
        !writes(zeros.data(), zeros.size(), sizeof(Header)) ||
        !writes(&kFormatVersion, sizeof kFormatVersion, 0)) {
      refuse("cannot be written: " + describe(errno));
    }
  }
  turn.l_type = F_UNLCK;
  fcntl(descriptor_, F_OFD_SETLK, &turn);
}

// Any number of processes may be making the file at once, and may have died at any step.
void GroupFile::check(bool create) {
  struct statfs volume {};
  if (fstatfs(descriptor_, &volume) == 0 && volume.f_type == NFS_SUPER_MAGIC) {
    refuse("is on a network volume. Members must share a kernel and a local volume.");
  }
  if (readHeader() == Header{1, kMagic}) upgrade();
  const auto [version, magic] = readHeader();
  const off_t size = lseek(descriptor_, 0, SEEK_END);
  if (magic == kMagic && version != kFormatVersion && version != 0) {
    refuse("has format " + std::to_string(version) + ", and this vrampool uses format " +
           std::to_string(kFormatVersion) + "." +
           (version == 1 ? " Members of an older release are running. Stop them all before you "
                           "start this release, or give it another group while both run."
                         : kStartAfresh));
  }
  const bool fresh = magic == 0 && (version == 0 || version == kFormatVersion);
  const bool whole = size == sizeof(Contents) && (fresh || magic == kMagic);
  if (!(whole || (size == 0 && create))) {
    refuse(std::string("is damaged, or is not a group's file.") + kStartAfresh);
  }
  // On a full volume, a page that is missing would end the process at its first use.
  const int error = size == 0 && ftruncate(descriptor_, sizeof(Contents)) != 0
                        ? errno
                        : posix_fallocate(descriptor_, 0, sizeof(Contents));
  if (error != 0) refuse("cannot be written: " + describe(error));
  void* memory =
      mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (memory == MAP_FAILED) refuse("cannot be mapped: " + describe(errno));
  contents_ = static_cast<Contents*>(memory);
}

GroupFile::~GroupFile() {
  vacate();
  munmap(contents_, sizeof(Contents));
  close(descriptor_);
}

void GroupFile::refuse(const std::string& problem) const {
  throw Error(ErrorCode::Config, "The group's file " + quote(path_) +
                                     (origin_.empty() ? " " : " (" + origin_ + ") ") + problem);
}

std::size_t GroupFile::used() const { return std::min<std::size_t>(contents_->used, kSlots); }

std::size_t GroupFile::occupy() {
  const std::lock_guard guard(Locks::all().mutex);
  Locks::all().files.insert(this);
  lock_ = open(path_.c_str(), kOpenFlags);
  struct stat mapped {};
  struct stat locked {};
  if (lock_ < 0) refuse("cannot be opened: " + describe(errno));
  if (fstat(descriptor_, &mapped) != 0 || fstat(lock_, &locked) != 0 ||
      mapped.st_ino != locked.st_ino || mapped.st_dev != locked.st_dev) {
    refuse("was replaced while it was being opened.");
  }
  for (std::size_t index = 0; index < kSlots; index++) {
    flock lock = lockOn(index);
    if (fcntl(lock_, F_OFD_SETLK, &lock) == 0) {
      std::uint64_t used = contents_->used;
      while (used <= index && !contents_->used.compare_exchange_weak(used, index + 1)) {
      }
      return index;
    }
    if (errno != EAGAIN && errno != EACCES) refuse("cannot be locked: " + describe(errno));
  }
  refuse("has " + std::to_string(kSlots) + " members already, which is the most.");
}

void GroupFile::vacate() noexcept {
  const std::lock_guard guard(Locks::all().mutex);
  Locks::all().files.erase(this);
  if (occupies()) close(lock_.exchange(-1));
}

// In doubt the member lives, since its memory would otherwise be given out twice.
bool GroupFile::isLocked(std::size_t index) const {
  flock lock = lockOn(index);
  return fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool GroupFile::unlinked() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
}

}  // namespace vrampool::group
