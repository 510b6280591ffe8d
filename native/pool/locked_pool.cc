#include "pool/locked_pool.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "alloc/arena/fence.h"

namespace vrampool {
namespace {

/// Foreign streams die unannounced. Past this many, a fence shows which indexes can be reused.
std::ptrdiff_t mostUnusedForeignStreams(const Device& device) {
  return device.fencesAreHarmless() ? 32 : 128;
}

// Makes vacant the indexes of closed and foreign streams that nothing refers to any more.
void vacateStreams(const Streams& streams, const std::vector<Arena*>& arenas) {
  for (Arena* arena : arenas) arena->collectDeferred();
  for (const auto& stream : streams) {
    const bool gone = stream->kind == StreamKind::Retired || stream->kind == StreamKind::Foreign;
    if (!gone || stream->index <= kUnknownIndex ||
        stream->users + stream->accesses + stream->captures > 0) {
      continue;
    }
    stream->poll();
    const auto takesOver = [&](Arena* arena) { return arena->takeOverFrom(*stream); };
    if (!stream->busy() && std::all_of(arenas.begin(), arenas.end(), takesOver)) {
      stream->kind = StreamKind::Vacant;
    }
  }
}

}  // namespace

void refuseFence(const std::string& needs, const PoolConfig& config) {
  const std::string cause = needs + " needs a wait for the whole GPU, ";
  if (!config.deviceWaits) {
    throw Error(ErrorCode::Config,
                cause + "which deviceWaits (VRAMPOOL_DEVICE_WAITS) forbids. Use the pool's own " +
                    "streams or adopted ones.");
  }
  throw Error(ErrorCode::Timeout,
              cause + "which would spoil a graph capture that may be under way. Try again later.");
}

LockedPool::LockedPool(PoolCore& pool, Blocking blocking) : pool_(pool), guard_(pool.lock) {
  pool.requireOpen();
  // The simulated device never waits.
  if (pool.info.backend != Backend::Simulated) allowance_.blocking = blocking;
  allowance_.mayFence = pool.config.deviceWaits;
}

LockedPool::~LockedPool() {
  Reclaimer* const reclaimer = pool_.reclaimer;
  guard_.unlock();
  if (place_ != 0 && reclaimer != nullptr) reclaimer->endCall(place_);
}

Allowance& LockedPool::allowance() {
  allowance_.limit = pool_.parts->ceiling();
  if (overdraws()) {
    allowance_.limit = std::max(allowance_.limit, pool_.parts->store.committed() + overdraft_);
  }
  allowance_.reserve = pool_.parts->quota.reserve;
  return allowance_;
}

void LockedPool::overdraw(Size bytes) {
  overdraft_ = roundUp(bytes, pool_.parts->store.smallestPage());
  pool_.parts->quota.allowExcess();
}

std::exception_ptr LockedPool::runOutside(const std::function<void(Device&)>& work) noexcept {
  std::exception_ptr failure;
  pool_.outside++;
  guard_.unlock();
  try {
    work(*pool_.parts->device);
  } catch (...) {
    failure = std::current_exception();
  }
  guard_.lock();
  pool_.outside--;
  pool_.parts->store.lookAtGroup();
  allowance();
  pool_.returned.notify_all();
  return failure;
}

void LockedPool::goOutside(const std::function<void(Device&)>& work) {
  if (const std::exception_ptr failure = runOutside(work)) std::rethrow_exception(failure);
  pool_.requireOpen();
}

bool LockedPool::execute(std::unique_ptr<DriverOperation> operation) {
  if (!operation) return false;
  PageStore& store = pool_.parts->store;
  if (overdraws()) store.settle();
  if (!store.claim()) {
    allowance();
    return false;
  }
  const std::uint32_t claims = operation->claimsMemory() ? 1 : 0;
  bool met = false;
  pool_.claims += claims;
  const std::exception_ptr failure =
      runOutside([&](Device& /*device*/) { met = operation->execute(); });
  pool_.claims -= claims;
  pool_.claimsEnded += claims;

  const Size before = store.reserved();
  operation.reset();
  store.settle();
  if (claims > 0 && std::exchange(pool_.claimsWatched, false)) pool_.observers.announceRoom();
  store.lookAtGroup();
  allowance();
  if (failure) std::rethrow_exception(failure);
  pool_.requireOpen();
  for (Listener* listener : pool_.observers.listeners) {
    if (store.reserved() > before) listener->onGrow(store.reserved() - before, store.reserved());
  }
  return met;
}

void LockedPool::await(const std::function<bool()>& done) {
  pool_.returned.wait(guard_, [&] { return pool_.closed || done(); });
  pool_.requireOpen();
}

bool LockedPool::awaitClaim() {
  if (pool_.claims == 0) return false;
  allowance_.beforeWaiting();
  await([this, ended = pool_.claimsEnded] { return pool_.claimsEnded != ended; });
  return true;
}

bool LockedPool::fence() { return execute(waitForDevice((*this)->streams, allowance_)); }

void LockedPool::requireFence(const std::string& needs) {
  if (!fence()) refuseFence(needs, pool_.config);
}

bool LockedPool::awaitFrees(bool lastResort) {
  auto operation = waitForFrees((*this)->streams, allowance_, lastResort);
  if (!operation) return false;
  allowance_.beforeWaiting();
  execute(std::move(operation));
  return true;
}

void LockedPool::awaitKnownStreams() { execute(waitForKnownStreams((*this)->streams)); }

bool LockedPool::reclaim(Shortfall shortfall) {
  Reclaimer* const reclaimer = pool_.reclaimer;
  PageStore& store = pool_.parts->store;
  const bool hasModels =
      shortfall.purpose == Shortfall::For::Allocation && pool_.parts->models.size() > 1;
  if (reclaimer == nullptr || (store.group() == nullptr && !hasModels)) return false;
  shortfall.mayFence = allowance_.mayFence;
  shortfall.deviceRefused = store.refused();
  bool again = false;
  goOutside([&](Device& /*device*/) { again = reclaimer->makeRoom(shortfall, place_); });
  if (again) store.forgetRefusal();
  return again;
}

Size LockedPool::deviceFreeBytes() {
  Size bytes = 0;
  goOutside([&, group = pool_.parts->store.group()](Device& device) {
    if (group != nullptr) group->lookForDeaths();
    try {
      if (!device.faulted()) bytes = device.freeBytes();
    } catch (const Error&) {
      bytes = 0;
    }
  });
  return bytes;
}

Stream& LockedPool::foreignStream(std::optional<StreamHandle> handle, bool capturing) {
  Parts& parts = *pool_.parts;
  if (!handle) return parts.streams[kUnknownIndex];
  if (Stream* known = parts.streams.withHandle(*handle, std::nullopt)) {
    known->usedByOthers = true;
    return *known;
  }
  // Asking a capturing stream for its id would spoil the graph.
  const auto identity = capturing ? std::nullopt : parts.device->streamIdentity(*handle);
  if (!identity) return parts.streams[kUnknownIndex];
  if (Stream* known = parts.streams.withIdentity(*identity)) return *known;

  const auto tooMany = [&] {
    const auto unused = [&](const std::unique_ptr<Stream>& stream) {
      return stream->kind == StreamKind::Foreign && stream->busy() &&
             (stream->users == 0 || parts.arena.deferrals.anyWaiting());
    };
    return std::count_if(parts.streams.begin(), parts.streams.end(), unused) >
           mostUnusedForeignStreams(*parts.device);
  };
  if (tooMany() && !fence()) return parts.streams[kUnknownIndex];
  Stream& stream = addStream(StreamKind::Foreign);
  stream.identity = identity;
  return stream;
}

Stream& LockedPool::addStream(StreamKind kind, StreamHandle handle, OwnerId owner) {
  Parts& parts = *pool_.parts;
  const std::vector<Arena*> arenas = parts.allArenas();
  vacateStreams(parts.streams, arenas);
  for (Arena* arena : arenas) arena->prepareStreams(parts.streams.size() + 1);
  return parts.streams.add(kind, handle, owner);
}

}  // namespace vrampool
