#include "pool/stream_registry.h"

#include <algorithm>

#include "pool/pool.h"

namespace vrampool {
namespace {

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

// The index of a closed or foreign stream can be used again once nothing refers to it.
void vacateUnused(Streams& streams, const std::vector<Arena*>& arenas) {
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

Stream& addStream(Parts& parts, StreamKind kind, StreamHandle handle = 0,
                  OwnerId owner = kNoOwner) {
  const std::vector<Arena*> arenas = parts.arenas.all();
  vacateUnused(parts.streams, arenas);
  for (Arena* arena : arenas) arena->prepareStreams(parts.streams.size() + 1);
  return parts.streams.add(kind, handle, owner);
}

// Foreign streams die unannounced, and only a fence shows which of their indexes can be reused.
bool tooManyForeign(const Parts& parts) {
  const auto unused = [&](const std::unique_ptr<Stream>& stream) {
    return stream->kind == StreamKind::Foreign && stream->busy() &&
           (stream->users == 0 || parts.arenas.shared().deferrals.anyWaiting());
  };
  const std::ptrdiff_t most = parts.device->fencesAreHarmless() ? 32 : 128;
  return std::count_if(parts.streams.begin(), parts.streams.end(), unused) > most;
}

}  // namespace

Stream& foreignStream(LockedPool& locked, std::optional<StreamHandle> handle, bool capturing) {
  Streams& streams = locked->streams;
  if (!handle) return streams[kUnknownIndex];
  if (Stream* known = streams.withHandle(*handle, std::nullopt)) {
    known->usedByOthers = true;
    return *known;
  }
  // Asking a capturing stream for its id would spoil the graph.
  const auto identity = capturing ? std::nullopt : streams.device().streamIdentity(*handle);
  if (!identity) return streams[kUnknownIndex];
  if (Stream* known = streams.withIdentity(*identity)) return *known;
  if (tooManyForeign(*locked) && !locked.fence()) return streams[kUnknownIndex];
  Stream& stream = addStream(*locked, StreamKind::Foreign);
  stream.identity = identity;
  return stream;
}

StreamId Pool::createStream(OwnerId owner) {
  const std::shared_ptr<Device> opened = device();
  const StreamHandle handle = opened->createStream();
  try {
    return Streams::idOf(addStream(*LockedPool(*core_), StreamKind::Owned, handle, owner));
  } catch (...) {
    opened->destroyStream(handle);
    throw;
  }
}

StreamId Pool::adoptStream(StreamHandle handle, OwnerId owner) {
  const LockedPool locked(*core_);
  if (Stream* known = locked->streams.withHandle(handle, owner)) {
    if (known->index == kDefaultIndex) return kDefaultStream;
    known->openings++;
    return Streams::idOf(*known);
  }
  requireUsable(*locked->device, handle);
  return Streams::idOf(addStream(*locked, StreamKind::Adopted, handle, owner));
}

void Pool::synchronizeStream(StreamId id) {
  LockedPool locked(*core_);
  Device& device = *locked->device;
  Stream& stream = locked->streams.open(id);
  requireNoCapture(device, stream.handle);
  const Epoch ended = stream.endEpoch();
  stream.accesses++;
  const ScopeExit end([&] { stream.accesses--; });
  locked.unlocked([&, handle = stream.handle] { device.synchronizeStream(handle); });
  stream.complete(ended);
}

void Pool::closeStream(StreamId id) {
  LockedPool locked(*core_);
  if (id == kDefaultStream) return;
  locked.await([&] { return locked->streams.open(id).accesses == 0; });
  Stream& stream = locked->streams.open(id);
  if (stream.openings > 1) {
    stream.openings--;
  } else {
    locked->streams.close(stream);
  }
}

}  // namespace vrampool
