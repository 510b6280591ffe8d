// What the allocator needs from a source of memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/types.h"

namespace vrampool {

using PageHandle = std::uint64_t;
using EventHandle = std::uint64_t;

enum class Backend : std::uint8_t { Cuda, Host, Simulated };

struct DeviceInfo {
  Backend backend = Backend::Simulated;
  int ordinal = 0;
  std::string name;
  Size totalBytes = 0;
  int driverVersion = 0;  ///< 12040 is CUDA 12.4. This and the next two are 0 without CUDA.
  int computeMajor = 0;
  int computeMinor = 0;
  /// "GPU-" and 32 hex digits in groups, the same in every process. Empty before CUDA 11.4.
  std::string uuid{};
  bool integrated = false;  ///< A GPU whose memory is the host's.
};

struct PageSupport {
  Size granularity = 0;  ///< 0 where pages or aliases do not work.
  std::string problem;   ///< Then, the step that failed.
};

/// Every method may be called on any thread, at the same time as others.
///
/// A method that obtains something answers "none" when the device has no room, throws
/// Error(Driver) for any other failure, and leaves nothing behind in either case. A method that
/// gives something back never throws: it tries again, and then records a fault. Giving back waits
/// for no queued work; that is the caller's duty.
class Device {
 public:
  explicit Device(DeviceInfo info) : info_(std::move(info)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  /// An estimate, since other programs take memory too.
  virtual Size freeBytes() = 0;

  // Segments.
  virtual std::optional<Address> allocSegment(Size bytes) = 0;
  virtual void freeSegment(Address address, Size bytes) noexcept = 0;

  // Pages.
  /// Finds out by trying, not by asking.
  virtual PageSupport probePages() = 0;
  /// The range is aligned to the granularity.
  virtual std::optional<Address> reserveAddresses(Size bytes) = 0;
  virtual void freeAddresses(Address address, Size bytes) noexcept = 0;
  virtual std::optional<PageHandle> createPage(Size pageSize) = 0;
  /// The page must have no mapping left.
  virtual void releasePage(PageHandle page, Size pageSize) noexcept = 0;
  /// Maps the pages side by side and makes them accessible, all or none. A page may be mapped at
  /// several addresses.
  virtual bool mapPages(Address address, const PageHandle* pages, std::size_t count,
                        Size pageSize) = 0;
  /// Takes any run of mapped pages, however they were grouped when mapped.
  virtual void unmapPages(Address address, std::size_t count, Size pageSize) noexcept = 0;

  // Streams and events.
  /// The stream is not ordered against the default stream.
  virtual StreamHandle createStream() = 0;
  virtual void destroyStream(StreamHandle stream) noexcept = 0;
  /// A number that no other stream of this process ever has, if the driver can tell.
  virtual std::optional<std::uint64_t> streamIdentity(StreamHandle stream) = 0;
  virtual bool isCapturing(StreamHandle stream) = 0;
  virtual bool isStreamIdle(StreamHandle stream) = 0;
  /// The thread sleeps meanwhile.
  virtual void synchronizeStream(StreamHandle stream) = 0;
  /// Waits for every stream, other runtimes' too, and spoils any graph capture. Prefer fence().
  virtual void synchronize() = 0;
  /// The same, once no CaptureGuard is in the way. False, with no wait for the device, if fences
  /// are forbidden or a guard stays.
  [[nodiscard]] bool fence();
  /// fence() for a caller that cannot fail. A device that keeps failing runs no more work.
  bool drain() noexcept;
  /// Whether nothing can be capturing on this kind of device, so that a fence harms nobody.
  [[nodiscard]] bool fencesAreHarmless() const { return info().backend != Backend::Cuda; }
  void forbidFences() { fencesForbidden_ = true; }
  /// A thread that waits for the event sleeps, and does not spin.
  virtual EventHandle createEvent() = 0;
  virtual void destroyEvent(EventHandle event) noexcept = 0;
  virtual void recordEvent(EventHandle event, StreamHandle stream) = 0;
  virtual bool isEventDone(EventHandle event) = 0;
  virtual void synchronizeEvent(EventHandle event) = 0;
  /// Orders the stream's later work after the event, without blocking the caller.
  virtual void waitForEvent(StreamHandle stream, EventHandle event) = 0;

  // Data. These queue work: host memory must stay untouched until the stream is synchronised.
  /// False for a device of addresses only, whose copies and fills throw Error(InvalidArgument).
  [[nodiscard]] bool holdsData() const { return info_.backend != Backend::Simulated; }
  virtual void copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) = 0;
  virtual void copyToHost(void* to, Address from, Size bytes, StreamHandle stream) = 0;
  virtual void copyOnDevice(Address to, Address from, Size bytes, StreamHandle stream) = 0;
  virtual void fill(Address to, std::uint8_t value, Size bytes, StreamHandle stream) = 0;
  /// Pinned host memory, or null when there is no room.
  virtual void* allocPinned(Size bytes) = 0;
  virtual void freePinned(void* memory, Size bytes) noexcept = 0;

  /// Runs `work` with the device's context current on this thread, for the caller's own calls.
  virtual void withContext(const std::function<void()>& work) { work(); }

  /// Driver calls so far that get, map or return device memory or addresses, failed ones too.
  /// The probe's are left out.
  [[nodiscard]] std::uint64_t memoryCalls() const { return memoryCalls_.load(); }

  [[nodiscard]] bool faulted() const { return faulted_.load(std::memory_order_relaxed); }
  /// The first error that the device cannot recover from, or empty.
  [[nodiscard]] std::string fault() const;
  /// Throws Error(Driver) naming that error, if there is one.
  void requireHealthy() const;

 protected:
  void countMemoryCalls(std::uint64_t calls = 1) { memoryCalls_ += calls; }
  /// Keeps the first cause and ignores later ones.
  void recordFault(const char* cause) noexcept;

 private:
  std::atomic<bool> faulted_{false};
  std::atomic<bool> fencesForbidden_{false};
  std::atomic<std::uint64_t> memoryCalls_{0};
  mutable std::mutex faultMutex_;
  std::string fault_;
  const DeviceInfo info_;
};

}  // namespace vrampool
