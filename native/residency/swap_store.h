// Where the bytes of sleeping models are kept: pinned memory up to a limit, and the rest in files.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "device/device.h"
#include "residency/pin_allowance.h"

namespace vrampool {

/// Thread-safe. It waits for the device and the disk, so it is never called with the pool's lock.
class SwapStore {
 public:
  class Copy;
  struct Stretch {
    Address address;
    Size size;
  };
  /// What is saved or restored in one go.
  using Part = std::vector<Stretch>;

  SwapStore(Device& device, Size limit, bool sharedLimit, std::string folder);
  SwapStore(const SwapStore&) = delete;
  SwapStore& operator=(const SwapStore&) = delete;
  ~SwapStore() { trim(); }

  /// Half the RAM that the process may use, or 0 if that is the device's memory too.
  static Size defaultLimit(const DeviceInfo& device);

  /// Comes before the first copy.
  void join(std::shared_ptr<Allotment> group) { allowance_.join(std::move(group)); }

  /// Frees the pinned memory that waits for the next copy.
  void trim() noexcept;

 private:
  struct Pinned {
    std::uint8_t* data = nullptr;
    Size size = 0;
  };

  /// Without data if the limit or the host has no room.
  Pinned takePinned(Size bytes);
  void keepPinned(const Pinned& pinned) noexcept;
  void freePinned(const Pinned& pinned) noexcept;
  /// Frees the smallest unused piece. False if there is none.
  bool freeOneUnused() noexcept;

  Device& device_;
  const std::string folder_;
  std::mutex mutex_;
  PinAllowance allowance_;
  std::multimap<Size, std::uint8_t*> unused_;  ///< Pinning costs more than a copy.
};

/// Room for one model's bytes, for one thread at a time.
class SwapStore::Copy {
 public:
  /// Secures all of the room, or throws Error(Storage).
  Copy(SwapStore& store, std::vector<Part> parts);
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy() { giveBack(); }

  /// `wanted` is what is left of the part. Does nothing if that is saved already.
  void save(std::size_t part, const Part& wanted, StreamHandle stream);
  /// Does nothing for a part that was never saved.
  void restore(std::size_t part, const Part& wanted, StreamHandle stream);

 private:
  struct Place {
    Part stretches;
    Pinned pinned{};
    Size fileOffset = 0;
    bool saved = false;
  };

  void openFile(Size bytes);
  void transfer(const Place& place, Size offset, Stretch stretch, bool saving, StreamHandle stream);
  void transferPart(const Place& place, const Part& wanted, bool saving, StreamHandle stream);
  [[noreturn]] void fail(const std::string& what, int code) const;
  void giveBack() noexcept;

  SwapStore& store_;
  std::vector<Place> places_;
  int file_ = -1;
  std::vector<std::uint8_t> staging_;
};

}  // namespace vrampool
