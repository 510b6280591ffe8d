#include "pool/core.h"

#include <algorithm>
#include <utility>

#include "alloc/arena/fence.h"

namespace vrampool {
namespace {

/// False if work may be left, which only a fence could rule out.
bool finishAllWork(Device& device, Streams& streams) noexcept {
  const auto unproven = [&](const std::unique_ptr<Stream>& stream) {
    const bool foreign = stream->kind == StreamKind::Foreign && stream->index != kIdleIndex;
    return stream->busy() || (foreign && stream->users > 0 && !streams.finishesWithCalls(*stream));
  };
  try {
    if (!streams.anyCapturing() && device.drain()) return true;
    if (const auto wait = waitForKnownStreams(streams)) wait->execute();
    return std::none_of(streams.begin(), streams.end(), unproven);
  } catch (const std::exception&) {
    return device.drain() || device.faulted();
  }
}

}  // namespace

PoolCore::PoolCore(const std::shared_ptr<Device>& device, const PoolConfig& asked, WarningSink warn)
    : setup_(*device, asked, std::move(warn)), guardBytes_(*this, setup_) {
  setup_.open(*device, [&](bool mixedPages) { parts_.emplace(device, setup_, mixedPages); });
}

void PoolCore::setReclaimer(Reclaimer* reclaimer) noexcept {
  const Guard guard(lock_);
  reclaimer_ = reclaimer;
}

void PoolCore::close() noexcept {
  Guard guard(lock_);
  if (std::exchange(closed_, true) || !parts_) return;
  Parts& parts = *parts_;
  parts.notifier.announceClose();
  changed_.notify_all();
  changed_.wait(guard, [&] { return holds_ == 0; });

  // Every other call now stops at `closed_`, so the rest needs no lock.
  guard.unlock();
  parts.graphs.endAll();
  if (parts.store.reserved() == 0 || finishAllWork(*parts.device, parts.streams))
    return parts_.reset();
  try {
    setup_.warn(
        "A pool was closed during a graph capture, or with work on a stream that it cannot "
        "watch while it may not wait for the whole GPU. Its memory stays taken.");
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace vrampool
