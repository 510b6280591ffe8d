#include "device/host_device.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "device/host/mapping_ledger.h"
#include "device/host/ram.h"
#include "device/page_probe.h"
#include "device/synchronous_device.h"

namespace vrampool {
namespace {

using host::kGranularity;

constexpr int kReservedOnly = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
/// Left for the rest of the process: the kernel answers a full cgroup by killing, not by refusing.
constexpr Size kHeadroom = 64 * kMiB;
/// The most that is taken on one reading of the available RAM.
constexpr Size kMaxCredit = 64 * kMiB;

Error systemError(const char* call, int code) {
  return {ErrorCode::Driver,
          std::string(call) + " failed: " + std::generic_category().message(code) + "."};
}

void requireNoRoom(const char* call, int code) {
  if (code != ENOMEM && code != ENOSPC && code != EAGAIN) throw systemError(call, code);
}

/// Huge pages are quicker to take, to fill and to read. A memory file gets them only on request,
/// from Linux 6.1 on, and only where it has a small page already. What this leaves out stays a
/// hole.
void tryHugePages(int file, Size offset, Size bytes) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE
  for (Size end = offset + kGranularity; end <= offset + bytes; end += kGranularity) {
    if (fallocate(file, 0, static_cast<off_t>(end - 1), 1) != 0) return;
  }
  void* range = mmap(nullptr, bytes + kGranularity, PROT_NONE, kReservedOnly, -1, 0);
  if (range == MAP_FAILED) return;
  void* start = reinterpret_cast<void*>(roundUp(reinterpret_cast<Address>(range), kGranularity));
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
           static_cast<off_t>(offset)) != MAP_FAILED) {
    madvise(start, bytes, kCollapse);
  }
  munmap(range, bytes + kGranularity);
}

/// All pages lie in one memory file, so that they cost one descriptor. A page's handle is its
/// offset. Offsets are never reused: a released page becomes a hole.
class HostDevice final : public SynchronousDevice {
 public:
  explicit HostDevice(host::Ram ram)
      : SynchronousDevice({Backend::Host, 0, "host", ram.total()}), ram_(std::move(ram)) {}
  ~HostDevice() override {
    if (file_ >= 0) close(file_);
  }

  Size freeBytes() override { return excess(ram_.available(), kHeadroom); }

  std::optional<Address> allocSegment(Size bytes) override {
    countMemoryCalls();
    void* memory = allocPinned(bytes);
    if (memory == nullptr) return std::nullopt;
    return reinterpret_cast<Address>(memory);
  }
  void freeSegment(Address address, Size bytes) noexcept override {
    countMemoryCalls();
    freePinned(pointer(address), bytes);
  }

  PageSupport probePages() override {
    rlimit fileSize{};
    if (getrlimit(RLIMIT_FSIZE, &fileSize) == 0 && fileSize.rlim_cur != RLIM_INFINITY) {
      return {0, "A file size limit (ulimit -f) is set, and it applies to memory files."};
    }
    HostDevice scratch(ram_);  // Keeps the probe's calls out of this device's count.
    return probeByAliasing(scratch, kGranularity);
  }

  std::optional<Address> reserveAddresses(Size bytes) override {
    countMemoryCalls();
    if (bytes > ~Size{0} - kGranularity) return std::nullopt;
    void* memory = mmap(nullptr, bytes + kGranularity, PROT_NONE, kReservedOnly, -1, 0);
    if (memory == MAP_FAILED) {
      requireNoRoom("mmap", errno);
      return std::nullopt;
    }
    const auto start = reinterpret_cast<Address>(memory);
    const Address address = roundUp(start, kGranularity);
    if (address != start) munmap(memory, address - start);
    munmap(pointer(address + bytes), start + kGranularity - address);
    try {
      const std::lock_guard<std::mutex> lock(mutex_);
      ledger_.addRange(address, bytes);
    } catch (...) {
      munmap(pointer(address), bytes);
      throw;
    }
    return address;
  }
  void freeAddresses(Address address, Size bytes) noexcept override {
    countMemoryCalls();
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      ledger_.removeRange(address);
    }
    giveBack("munmap failed.", [&] { return munmap(pointer(address), bytes) == 0; });
  }

  std::optional<PageHandle> createPage(Size pageSize) override {
    countMemoryCalls();
    if (!hasRoomFor(pageSize)) return std::nullopt;
    const PageHandle page = nextOffset_.fetch_add(pageSize);
    tryHugePages(file(), page, pageSize);
    while (fallocate(file(), 0, static_cast<off_t>(page), static_cast<off_t>(pageSize)) != 0) {
      if (errno == EINTR) continue;
      const int code = errno;
      punch(page, pageSize);
      requireNoRoom("fallocate", code);
      return std::nullopt;
    }
    return page;
  }
  void releasePage(PageHandle page, Size pageSize) noexcept override {
    countMemoryCalls();
    giveBack("fallocate failed to release a page.", [&] { return punch(page, pageSize); });
  }

  bool mapPages(Address address, const PageHandle* pages, std::size_t count,
                Size pageSize) override {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (!ledger_.map(address, pages, count, pageSize)) return false;
    }
    for (std::size_t first = 0, end = 0; first < count; first = end) {
      for (end = first + 1; end < count && pages[end] == pages[end - 1] + pageSize;) ++end;
      countMemoryCalls();
      if (mmap(pointer(address + first * pageSize), (end - first) * pageSize,
               PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_,
               static_cast<off_t>(pages[first])) == MAP_FAILED) {
        const int code = errno;
        unmapPages(address, count, pageSize);
        requireNoRoom("mmap", code);
        return false;
      }
    }
    return true;
  }
  void unmapPages(Address address, std::size_t count, Size pageSize) noexcept override {
    if (count == 0) return;
    countMemoryCalls();
    giveBack("mmap failed to unmap a page.", [&] {
      return mmap(pointer(address), count * pageSize, PROT_NONE, kReservedOnly | MAP_FIXED, -1,
                  0) != MAP_FAILED;
    });
    const std::lock_guard<std::mutex> lock(mutex_);
    ledger_.unmap(address, count * pageSize);
  }

  void* allocPinned(Size bytes) override {
    if (!hasRoomFor(bytes)) return nullptr;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory != MAP_FAILED) return memory;
    requireNoRoom("mmap", errno);
    return nullptr;
  }
  void freePinned(void* memory, Size bytes) noexcept override {
    giveBack("munmap failed.", [&] { return munmap(memory, bytes) == 0; });
  }

 private:
  int file() {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (file_ < 0) file_ = memfd_create("vrampool", MFD_CLOEXEC);
    if (file_ < 0) throw systemError("memfd_create", errno);
    return file_;
  }

  bool punch(PageHandle page, Size pageSize) const noexcept {
    return fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(page),
                     static_cast<off_t>(pageSize)) == 0;
  }

  bool hasRoomFor(Size bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (bytes <= credit_) {
      credit_ -= bytes;
      return true;
    }
    const Size room = freeBytes();
    if (bytes > room) return false;
    credit_ = std::min((room - bytes) / 4, kMaxCredit);
    return true;
  }

  template <class Attempt>
  void giveBack(const char* cause, Attempt attempt) noexcept {
    if (attempt()) return;
    if (!attempt()) recordFault(cause);
  }

  host::Ram ram_;
  std::atomic<int> file_{-1};
  std::atomic<Size> nextOffset_{2 * kGranularity};
  std::mutex mutex_;
  host::MappingLedger ledger_{host::processMappingAllowance()};
  Size credit_ = 0;
};

}  // namespace

std::shared_ptr<Device> openHostDevice() { return std::make_shared<HostDevice>(host::Ram()); }

}  // namespace vrampool
