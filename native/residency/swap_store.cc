#include "residency/swap_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "device/host/ram.h"

namespace vrampool {
namespace {

constexpr Size kStagingBytes = 4 * kMiB;

/// Gives 0, or the error's number.
template <class Call>
int inFull(const Call& call, int file, std::uint8_t* data, Size bytes, Size offset) {
  for (Size done = 0; done < bytes;) {
    const ssize_t step = call(file, data + done, bytes - done, static_cast<off_t>(offset + done));
    if (step == 0) return EIO;
    if (step < 0 && errno != EINTR) return errno;
    done += std::max<ssize_t>(step, 0);
  }
  return 0;
}

}  // namespace

SwapStore::SwapStore(Device& device, Size limit, bool sharedLimit, std::string folder)
    : device_(device), folder_(std::move(folder)), allowance_(limit, sharedLimit) {}

Size SwapStore::defaultLimit(const DeviceInfo& device) {
  return device.backend == Backend::Cuda && !device.integrated ? host::Ram().total() / 2 : 0;
}

void SwapStore::trim() noexcept {
  const std::lock_guard lock(mutex_);
  while (freeOneUnused()) {
  }
}

void SwapStore::freePinned(const Pinned& pinned) noexcept {
  device_.freePinned(pinned.data, pinned.size);
  allowance_.release(pinned.size);
}

bool SwapStore::freeOneUnused() noexcept {
  if (unused_.empty()) return false;
  const auto node = unused_.extract(unused_.begin());
  freePinned({node.mapped(), node.key()});
  return true;
}

SwapStore::Pinned SwapStore::takePinned(Size bytes) {
  const Size size = roundUp(bytes, kMinPageSize);
  const std::lock_guard lock(mutex_);
  if (const auto fit = unused_.lower_bound(size); fit != unused_.end() && fit->first < 2 * size) {
    const auto node = unused_.extract(fit);
    return {node.mapped(), node.key()};
  }
  if (size > allowance_.limit()) return {};
  while (!allowance_.claim(size)) {
    if (!freeOneUnused()) return {};
  }
  void* data = nullptr;
  try {
    data = device_.allocPinned(size);
  } catch (...) {
    allowance_.release(size);
    throw;
  }
  if (data == nullptr) allowance_.release(size);
  return {static_cast<std::uint8_t*>(data), size};
}

void SwapStore::keepPinned(const Pinned& pinned) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    unused_.emplace(pinned.size, pinned.data);
  } catch (const std::bad_alloc&) {
    freePinned(pinned);
  }
}

SwapStore::Copy::Copy(SwapStore& store, std::vector<Part> parts) : store_(store) {
  for (Part& part : parts) places_.push_back({std::move(part)});
  if (!store.device_.holdsData()) return;
  try {
    Size fileBytes = 0;
    for (Place& place : places_) {
      Size bytes = 0;
      for (const Stretch& stretch : place.stretches) bytes += stretch.size;
      if (bytes > 0) place.pinned = store.takePinned(bytes);
      if (place.pinned.data == nullptr)
        place.fileOffset = std::exchange(fileBytes, fileBytes + bytes);
    }
    if (fileBytes > 0) openFile(fileBytes);
  } catch (...) {
    giveBack();
    throw;
  }
}

void SwapStore::Copy::openFile(Size bytes) {
  std::string path = store_.folder_ + "/vrampool-XXXXXX";
  file_ = mkostemp(path.data(), O_CLOEXEC);
  int code = file_ < 0 || unlink(path.c_str()) != 0 ? errno : EINTR;
  while (code == EINTR) code = posix_fallocate(file_, 0, static_cast<off_t>(bytes));
  if (code != 0) fail("make room for " + formatSize(bytes), code);
}

void SwapStore::Copy::fail(const std::string& what, int code) const {
  throw Error(ErrorCode::Storage,
              "Cannot " + what + " of a sleeping model in " + quote(store_.folder_) + ": " +
                  std::generic_category().message(code) +
                  ". Set sleepDir (VRAMPOOL_SLEEP_DIR) to a folder with room, or raise sleepLimit "
                  "(VRAMPOOL_SLEEP_LIMIT) from " +
                  formatSize(store_.allowance_.limit()) + ".");
}

void SwapStore::Copy::giveBack() noexcept {
  for (const Place& place : places_) {
    if (place.pinned.data != nullptr) store_.keepPinned(place.pinned);
  }
  if (file_ >= 0) close(file_);
}

void SwapStore::Copy::save(std::size_t part, const Part& wanted, StreamHandle stream) {
  Place& place = places_[part];
  if (!place.saved) transferPart(place, wanted, true, stream);
  place.saved = true;
}

void SwapStore::Copy::restore(std::size_t part, const Part& wanted, StreamHandle stream) {
  if (places_[part].saved) transferPart(places_[part], wanted, false, stream);
}

// Buffers may have been freed since the room was secured, so each wanted stretch lies in a known
// one.
void SwapStore::Copy::transferPart(const Place& place, const Part& wanted, bool saving,
                                   StreamHandle stream) {
  if (!store_.device_.holdsData()) return;
  if (place.pinned.data == nullptr) staging_.resize(kStagingBytes);
  try {
    auto known = place.stretches.begin();
    Size offset = 0;
    for (const Stretch& stretch : wanted) {
      while (known->address + known->size <= stretch.address) offset += known++->size;
      transfer(place, offset + stretch.address - known->address, stretch, saving, stream);
    }
    store_.device_.synchronizeStream(stream);
  } catch (...) {
    store_.device_.drain();  // No queued copy may outlive its host memory.
    throw;
  }
  staging_ = std::vector<std::uint8_t>();  // A model on disk must not go on costing RAM.
}

void SwapStore::Copy::transfer(const Place& place, Size offset, Stretch stretch, bool saving,
                               StreamHandle stream) {
  Device& device = store_.device_;
  const auto copy = [&](std::uint8_t* host, Address address, Size bytes) {
    if (saving) return device.copyToHost(host, address, bytes, stream);
    device.copyToDevice(address, host, bytes, stream);
  };
  if (place.pinned.data != nullptr) {
    return copy(place.pinned.data + offset, stretch.address, stretch.size);
  }
  for (Size done = 0; done < stretch.size; done += staging_.size()) {
    const Size bytes = std::min(stretch.size - done, staging_.size());
    const Size at = place.fileOffset + offset + done;
    if (const int code = saving ? 0 : inFull(pread, file_, staging_.data(), bytes, at)) {
      fail("read the bytes", code);
    }
    copy(staging_.data(), stretch.address + done, bytes);
    device.synchronizeStream(stream);
    if (const int code = saving ? inFull(pwrite, file_, staging_.data(), bytes, at) : 0) {
      fail("write the bytes", code);
    }
  }
}

}  // namespace vrampool
