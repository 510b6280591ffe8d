// Where the bytes of sleeping models are kept: pinned memory up to a limit, and the rest in a file.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "device/device.h"
#include "residency/pin_allowance.h"
#include "residency/swap_file.h"

namespace vrampool {

/// Thread-safe. It waits for the device and the disk, so it is never called with the pool's lock.
///
/// A page that has come back from the file leaves a stale copy there. Its next eviction compares
/// the bytes with that, and writes only those that differ.
class SwapStore {
 public:
  class Copy;
  class Transfer;

  SwapStore(Device& device, Size limit, bool sharedLimit, std::string folder);
  SwapStore(const SwapStore&) = delete;
  SwapStore& operator=(const SwapStore&) = delete;
  ~SwapStore() { trim(); }

  /// Half the RAM that the process may use, or 0 if that is the device's memory too.
  static Size defaultLimit(const DeviceInfo& device);

  /// Comes before the first copy.
  void join(std::shared_ptr<Allotment> group) { allowance_.join(std::move(group)); }

  /// Frees the stale copies, and the pinned memory that waits for the next copy.
  void trim() noexcept;
  /// Frees the stale copies of the pages in a range.
  void dropStale(Address begin, Address end) noexcept;

 private:
  struct Pinned {
    std::uint8_t* data = nullptr;
    Size size = 0;
  };

  /// Its data is null if the limit or the host has no room.
  Pinned takePinned(Size bytes);
  void keepPinned(const Pinned& pinned) noexcept;
  void freePinned(const Pinned& pinned) noexcept;
  /// Frees the smallest unused piece, and is false if there is none. Like freePinned(), it needs
  /// the mutex.
  bool freeOneUnused() noexcept;
  /// Takes the stale copy of the first page in the range that has one.
  SwapFile::Extent takeStale(Address begin, Address end) noexcept;
  void keepStale(Address page, SwapFile::Extent extent) noexcept;
  /// Stale copies give way to it. Throws Error(Storage).
  SwapFile::Extent takeExtent(Size bytes);
  [[noreturn]] void fail(const std::string& what, int code) const;

  Device& device_;
  SwapFile file_;
  std::mutex mutex_;  ///< Guards the members below. It may be held while the file's own is taken.
  PinAllowance allowance_;
  std::multimap<Size, std::uint8_t*> unused_;  ///< Kept, since pinning costs more than a copy.
  std::map<Address, SwapFile::Extent> stale_;  ///< By page.
  Size staleBytes_ = 0;
};

/// Room for the bytes of one page, each at its offset in that.
class SwapStore::Copy {
 public:
  /// Secures the room, or throws Error(Storage).
  Copy(SwapStore& store, Address page, Size bytes);
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy();

 private:
  friend class Transfer;

  SwapStore& store_;
  const Address page_;
  Pinned pinned_;
  SwapFile::Extent extent_;
  bool restored_ = false;  ///< The page has been read from the extent, now or at an earlier wake.
};

/// Copies in one direction on one stream. They are complete only after finish().
class SwapStore::Transfer {
 public:
  enum class Direction : std::uint8_t { Save, Restore };

  Transfer(SwapStore& store, Direction direction, StreamHandle stream)
      : store_(store), saving_(direction == Direction::Save), stream_(stream) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { abandon(); }

  void add(Copy& copy, Address address, Size bytes);
  void finish();
  /// Waits for the queued copies after a failure, since none may outlive its host memory.
  void abandon() noexcept;

 private:
  void queue(std::uint8_t* host, Address address, Size bytes);
  /// Whether the file has the first `bytes` of the staging memory at `offset`.
  bool fileHas(Size offset, Size bytes);

  SwapStore& store_;
  const bool saving_;
  const StreamHandle stream_;
  std::vector<std::uint8_t> staging_;
  std::vector<std::uint8_t> compared_;
  bool queued_ = false;
};

}  // namespace vrampool
