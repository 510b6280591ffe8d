#include "pool/in_flight_use.h"

#include <utility>

#include "base/bounds.h"
#include "pool/locked_pool.h"

namespace vrampool {

InFlightUse::InFlightUse(PoolCore& pool, Handle buffer) : pool_(&pool) {
  const LockedPool locked(*pool_);
  Block* block = locked->find(buffer);
  requireAwake(*pool.parts, *block);
  locked->arenaOf(*block).deferrals.anchor(block);
  block_ = block;
  address_ = block->address;
  bytes_ = block->use.requested;
  stream_ = locked->streams[block->stream].handle;
}

InFlightUse::InFlightUse(InFlightUse&& other) noexcept
    : pool_(other.pool_),
      block_(std::exchange(other.block_, nullptr)),
      address_(other.address_),
      bytes_(other.bytes_),
      stream_(other.stream_) {}

InFlightUse::~InFlightUse() {
  if (block_ == nullptr) return;
  const Guard guard(pool_->lock);
  if (pool_->closed) return;
  const bool matters = block_->isDeferred() || block_->use.model != kNoModel;
  pool_->parts->unanchor(block_);
  if (matters) pool_->observers.announceRoom();
}

void InFlightUse::requireRange(Size offset, Size bytes) const {
  vrampool::requireRange(offset, bytes, bytes_);
}

Access::Access(const InFlightUse& use) : pool_(use.pool_) {
  LockedPool locked(*pool_);
  device_ = locked->device.get();
  device_->requireHealthy();
  index_ = use.block_->stream;
  Stream& stream = locked->streams[index_];
  foreign_ = stream.kind == StreamKind::Foreign;
  if (foreign_) locked.requireFence("A copy of a buffer on a stream that the pool cannot watch");
  stream_ = stream.handle;
  stream.accesses++;
  pool_->outside++;
}

Access::~Access() {
  const Guard guard(pool_->lock);
  pool_->parts->streams[index_].accesses--;
  pool_->outside--;
  pool_->returned.notify_all();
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
