#include "pool/stream_registry.h"

#include <algorithm>

namespace vrampool {
namespace {

bool isOpenFor(const Stream& stream, OwnerId owner) {
  return stream.openings > 0 && stream.owner == owner;
}

void requireUsable(Device& device, StreamHandle handle) {
  if (handle == kPerThreadStreamHandle) {
    throw Error(ErrorCode::InvalidArgument,
                "Handle 2 names a different stream on each thread, so it cannot be adopted.");
  }
  try {
    if (device.isCapturing(handle)) return;
    // A stream of another context cannot record our events.
    const EventHandle event = device.createEvent();
    const ScopeExit destroy([&] { device.destroyEvent(event); });
    device.recordEvent(event, handle);
  } catch (const Error& error) {
    device.requireHealthy();
    throw Error(ErrorCode::InvalidArgument,
                "Handle " + std::to_string(handle) + " is not a usable stream: " + error.what());
  }
}

}  // namespace

Stream& StreamRegistry::add(StreamKind kind, StreamHandle handle, OwnerId owner) {
  const std::vector<Arena*> arenas = locked_->arenas.all();
  vacateUnused(arenas);
  for (Arena* arena : arenas) arena->prepareStreams(streams_.size() + 1);
  return streams_.add(kind, handle, owner);
}

// The index of a closed or foreign stream can be used again once nothing refers to it.
void StreamRegistry::vacateUnused(const std::vector<Arena*>& arenas) {
  for (Arena* arena : arenas) arena->collectDeferred();
  for (const auto& stream : streams_) {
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

StreamId StreamRegistry::adopt(StreamHandle handle, OwnerId owner) {
  if (Stream* known = streams_.withHandle(handle, owner)) {
    if (known->index == kDefaultIndex) return kDefaultStream;
    known->openings++;
    return Streams::idOf(*known);
  }
  requireUsable(streams_.device(), handle);
  return Streams::idOf(add(StreamKind::Adopted, handle, owner));
}

Stream& StreamRegistry::foreign(std::optional<StreamHandle> handle, bool capturing) {
  if (!handle) return streams_[kUnknownIndex];
  if (Stream* known = streams_.withHandle(*handle, std::nullopt)) {
    known->usedByOthers = true;
    return *known;
  }
  // Asking a capturing stream for its id would spoil the graph.
  const auto identity = capturing ? std::nullopt : streams_.device().streamIdentity(*handle);
  if (!identity) return streams_[kUnknownIndex];
  if (Stream* known = streams_.withIdentity(*identity)) return *known;
  if (tooManyForeign() && !locked_.fence()) return streams_[kUnknownIndex];
  Stream& stream = add(StreamKind::Foreign);
  stream.identity = identity;
  return stream;
}

// Foreign streams die unannounced, and only a fence shows which of their indexes can be reused.
bool StreamRegistry::tooManyForeign() const {
  const auto unused = [&](const std::unique_ptr<Stream>& stream) {
    return stream->kind == StreamKind::Foreign && stream->busy() &&
           (stream->users == 0 || locked_->arenas.shared().deferrals.anyWaiting());
  };
  const std::ptrdiff_t most = streams_.device().fencesAreHarmless() ? 32 : 128;
  return std::count_if(streams_.begin(), streams_.end(), unused) > most;
}

void StreamRegistry::synchronize(StreamId id) {
  Device& device = streams_.device();
  Stream& stream = streams_.open(id);
  requireNoCapture(device, stream.handle);
  const Epoch ended = stream.endEpoch();
  stream.accesses++;
  const ScopeExit end([&] { stream.accesses--; });
  locked_.unlocked([&, handle = stream.handle] { device.synchronizeStream(handle); });
  stream.complete(ended);
}

void StreamRegistry::close(StreamId id) {
  if (id == kDefaultStream) return;
  locked_.await([&] { return streams_.open(id).accesses == 0; });
  Stream& stream = streams_.open(id);
  if (stream.openings > 1) {
    stream.openings--;
  } else {
    streams_.close(stream);
  }
}

bool StreamRegistry::awaitAccessesOf(OwnerId owner) noexcept {
  const auto accessed = [&](const auto& stream) {
    return isOpenFor(*stream, owner) && stream->accesses > 0;
  };
  locked_.awaitOrClose([&] { return std::none_of(streams_.begin(), streams_.end(), accessed); });
  return !locked_.closed();
}

void StreamRegistry::closeAllOf(OwnerId owner) noexcept {
  for (const auto& stream : streams_) {
    if (!isOpenFor(*stream, owner)) continue;
    // Whoever lent an adopted stream may have destroyed it as the owner ended.
    if (stream->kind == StreamKind::Adopted) {
      streams_.abandon(*stream);
    } else {
      streams_.close(*stream);
    }
  }
}

}  // namespace vrampool
