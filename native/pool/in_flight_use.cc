#include "pool/in_flight_use.h"

#include <utility>

#include "base/bounds.h"
#include "pool/buffers.h"
#include "pool/locked_pool.h"

namespace vrampool {

InFlightUse::InFlightUse(PoolCore& core, Handle buffer) : core_(&core) {
  const LockedPool locked(core);
  Block* block = Buffers(*locked).findAwake(buffer);
  locked->arenas.of(*block).deferrals.beginInFlightUse(block);
  block_ = block;
  address_ = block->address;
  bytes_ = block->use.requested;
  stream_ = locked->streams[block->stream].handle;
}

InFlightUse::InFlightUse(InFlightUse&& other) noexcept
    : core_(other.core_),
      block_(std::exchange(other.block_, nullptr)),
      address_(other.address_),
      bytes_(other.bytes_),
      stream_(other.stream_) {}

InFlightUse::~InFlightUse() {
  if (block_ == nullptr) return;
  const LockedPool locked(*core_, std::nothrow);
  if (!locked.closed()) Buffers(*locked).endInFlightUse(block_);
}

void InFlightUse::requireRange(Size offset, Size bytes) const {
  vrampool::requireRange(offset, bytes, bytes_);
}

Access::Access(const InFlightUse& use) : core_(use.core_) {
  LockedPool locked(*core_);
  device_ = locked->device.get();
  device_->requireHealthy();
  accessed_ = &locked->streams[use.block_->stream];
  foreign_ = accessed_->kind == StreamKind::Foreign;
  if (foreign_) locked.requireFence("A copy of a buffer on a stream that the pool cannot watch");
  stream_ = accessed_->handle;
  accessed_->accesses++;
  locked.beginHold();
}

// The hold has kept the stream, even if the pool is closing.
Access::~Access() {
  LockedPool locked(*core_, std::nothrow);
  accessed_->accesses--;
  locked.endHold();
}

void Access::requireNoCapture() const { vrampool::requireNoCapture(*device_, stream_); }

void Access::finish() const {
  try {
    device_->synchronizeStream(stream_);
  } catch (const std::exception&) {
    if (!device_->faulted()) device_->drain();
    throw;
  }
}

}  // namespace vrampool
