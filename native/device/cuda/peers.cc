#include "device/cuda/peers.h"

#include <algorithm>
#include <string>
#include <utility>

namespace vrampool::cuda {

Peers::Peers(const Driver& driver, int ordinal, WarningSink warn)
    : driver_(driver), warn_(std::move(warn)) {
  driver.require(driver.cuDeviceGet(&owner_, ordinal));
  access_.emplace_back().location.id = owner_;
  int count = 0;
  if (driver.cuDeviceCanAccessPeer) driver.require(driver.cuDeviceGetCount(&count));
  for (int other = 0; other < count; ++other) {
    if (other == ordinal) continue;
    DeviceId peer = 0;
    int can = 0;
    Status status = driver.cuDeviceGet(&peer, other);
    if (status.ok()) status = driver.cuDeviceCanAccessPeer(&can, peer, owner_);
    if (!status.ok()) {
      warnOf(other, status);
    } else if (can != 0) {
      access_.emplace_back().location.id = peer;
    }
  }
}

// It runs among driver calls, where nothing may throw.
Status Peers::grant(Address address, Size bytes) try {
  // The driver may wait for the device, so no lock is held while it is called.
  std::unique_lock lock(mutex_);
  const std::vector<AccessDescription> all = access_;
  lock.unlock();
  const Status together = driver_.cuMemSetAccess(address, bytes, all.data(), all.size());
  if (together.ok() || all.size() == 1 || isSticky(together.code)) return together;

  // The error does not say which device it is about, so each is tried alone.
  for (const AccessDescription& entry : all) {
    const DeviceId device = entry.location.id;
    const Status status = driver_.cuMemSetAccess(address, bytes, &entry, 1);
    if (status.ok()) continue;
    if (device == owner_ || isSticky(status.code)) return status;
    const auto isThis = [&](const AccessDescription& one) { return one.location.id == device; };
    lock.lock();
    access_.erase(std::remove_if(access_.begin(), access_.end(), isThis), access_.end());
    lock.unlock();
    warnOf(device, status);
  }
  return {};
} catch (const std::bad_alloc&) {
  return {kOutOfMemory, "cuMemSetAccess"};
}

void Peers::warnOf(DeviceId peer, Status status) const {
  if (!warn_) return;
  warn_("GPU " + std::to_string(peer) + " cannot use the pool's buffers on GPU " +
        std::to_string(owner_) + ", and the pool goes on without that peer. " +
        driver_.describe(status));
}

}  // namespace vrampool::cuda
