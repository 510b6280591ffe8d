#include "pool/anchor.h"

#include <utility>

#include "base/bounds.h"
#include "pool/visit.h"

namespace vrampool {

Anchor::Anchor(PoolState& pool, Handle buffer) : pool_(&pool) {
  const Visit visit(*pool_);
  Block* block = visit->find(buffer);
  requireAwake(*pool.parts, *block);
  visit->arenaOf(*block).deferrals.anchor(block);
  block_ = block;
  address_ = block->address;
  bytes_ = block->use.requested;
  stream_ = visit->streams[block->stream].handle;
}

Anchor::Anchor(Anchor&& other) noexcept
    : pool_(other.pool_),
      block_(std::exchange(other.block_, nullptr)),
      address_(other.address_),
      bytes_(other.bytes_),
      stream_(other.stream_) {}

Anchor::~Anchor() {
  if (block_ == nullptr) return;
  const Guard guard(pool_->lock);
  if (pool_->closed) return;
  const bool freed = block_->isDeferred();
  pool_->parts->unanchor(block_);
  if (pool_->sleeps > 0) pool_->returned.notify_all();
  if (freed) pool_->observers.announceRoom();
}

void Anchor::requireRange(Size offset, Size bytes) const {
  vrampool::requireRange(offset, bytes, bytes_);
}

Access::Access(const Anchor& anchor) : pool_(anchor.pool_) {
  Visit visit(*pool_);
  device_ = visit->device.get();
  device_->requireHealthy();
  index_ = anchor.block_->stream;
  Stream& stream = visit->streams[index_];
  foreign_ = stream.kind == StreamKind::Foreign;
  if (foreign_) visit.requireFence("A copy of a buffer on a stream that the pool cannot watch");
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
