#include "residency/swap_store.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/scope_exit.h"
#include "device/host/ram.h"

namespace vrampool {
namespace {

constexpr Size kStagingBytes = 4 * kMiB;
constexpr Address kLastAddress = ~Address{0};

}  // namespace

SwapStore::SwapStore(Device& device, Size limit, bool sharedLimit, std::string folder)
    : device_(device), file_(std::move(folder)), allowance_(limit, sharedLimit) {}

Size SwapStore::defaultLimit(const DeviceInfo& device) {
  return device.backend == Backend::Cuda && !device.integrated ? host::Ram().total() / 2 : 0;
}

void SwapStore::trim() noexcept {
  dropStale(0, kLastAddress);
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
  const ScopeExit undo([&] {
    if (data == nullptr) allowance_.release(size);
  });
  data = device_.allocPinned(size);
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

SwapFile::Extent SwapStore::takeStale(Address begin, Address end) noexcept {
  const std::lock_guard lock(mutex_);
  const auto first = stale_.lower_bound(begin);
  if (first == stale_.end() || first->first >= end) return {};
  staleBytes_ -= first->second.key();
  return std::move(stale_.extract(first).mapped());
}

void SwapStore::dropStale(Address begin, Address end) noexcept {
  while (SwapFile::Extent extent = takeStale(begin, end)) file_.giveBack(std::move(extent));
}

// Other processes cannot make stale copies give way, so those leave as much free as they take.
void SwapStore::keepStale(Address page, SwapFile::Extent extent) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (file_.hasRoomFor(staleBytes_ + extent.key())) {
      SwapFile::Extent& kept = stale_[page];
      staleBytes_ += extent.key();
      kept = std::move(extent);
      return;
    }
  } catch (const std::bad_alloc&) {
    // The page is written again the next time.
  }
  file_.giveBack(std::move(extent));
}

SwapFile::Extent SwapStore::takeExtent(Size bytes) {
  SwapFile::Extent extent;
  while (const int code = file_.take(bytes, extent)) {
    SwapFile::Extent stale = takeStale(0, kLastAddress);
    if (!stale) fail("make room for the bytes", code);
    file_.giveBack(std::move(stale));
  }
  return extent;
}

void SwapStore::fail(const std::string& what, int code) const {
  throw Error(ErrorCode::Storage,
              "Cannot " + what + " of a sleeping model in " + quote(file_.folder()) + ": " +
                  std::generic_category().message(code) +
                  ". Set sleepDir (VRAMPOOL_SLEEP_DIR) to a folder with room, or raise sleepLimit "
                  "(VRAMPOOL_SLEEP_LIMIT) from " +
                  formatSize(allowance_.limit()) + ".");
}

SwapStore::Copy::Copy(SwapStore& store, Address page, Size bytes) : store_(store), page_(page) {
  if (!store.device_.holdsData()) return;
  const Size size = roundUp(bytes, kMinPageSize);
  pinned_ = store.takePinned(bytes);
  extent_ = store.takeStale(page, page + 1);
  restored_ = extent_ && extent_.key() == size && pinned_.data == nullptr;
  if (restored_) return;
  if (extent_) store.file_.giveBack(std::exchange(extent_, {}));
  if (pinned_.data == nullptr) extent_ = store.takeExtent(size);
}

SwapStore::Copy::~Copy() {
  if (pinned_.data != nullptr) store_.keepPinned(pinned_);
  if (restored_) {
    store_.keepStale(page_, std::move(extent_));
  } else if (extent_) {
    store_.file_.giveBack(std::move(extent_));
  }
}

void SwapStore::Transfer::abandon() noexcept {
  if (std::exchange(queued_, false)) store_.device_.drain();
}

void SwapStore::Transfer::queue(std::uint8_t* host, Address address, Size bytes) {
  queued_ = true;
  if (saving_) return store_.device_.copyToHost(host, address, bytes, stream_);
  store_.device_.copyToDevice(address, host, bytes, stream_);
}

void SwapStore::Transfer::finish() {
  if (queued_) store_.device_.synchronizeStream(stream_);
  queued_ = false;
}

bool SwapStore::Transfer::fileHas(Size offset, Size bytes) {
  compared_.resize(staging_.size());
  return store_.file_.read(offset, compared_.data(), bytes) == 0 &&
         std::memcmp(compared_.data(), staging_.data(), bytes) == 0;
}

void SwapStore::Transfer::add(Copy& copy, Address address, Size bytes) {
  const Size offset = address - copy.page_;
  if (copy.pinned_.data != nullptr) return queue(copy.pinned_.data + offset, address, bytes);
  if (!copy.extent_) return;
  staging_.resize(std::max<Size>(staging_.size(), std::min(bytes, kStagingBytes)));
  const SwapFile& file = store_.file_;
  for (Size done = 0; done < bytes; done += staging_.size()) {
    const Size step = std::min(bytes - done, staging_.size());
    const Size at = copy.extent_.mapped() + offset + done;
    if (const int code = saving_ ? 0 : file.read(at, staging_.data(), step)) {
      store_.fail("read the bytes", code);
    }
    queue(staging_.data(), address + done, step);
    finish();
    if (!saving_ || (copy.restored_ && fileHas(at, step))) continue;
    if (const int code = file.write(at, staging_.data(), step))
      store_.fail("write the bytes", code);
  }
  if (!saving_) copy.restored_ = true;
}

}  // namespace vrampool
