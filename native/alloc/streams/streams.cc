#include "alloc/streams/streams.h"

#include <algorithm>

#include "base/error.h"

namespace vrampool {
namespace {

constexpr unsigned kIndexBits = 16;

}  // namespace

Streams::Streams(Device& device) : device_(device) {
  for (const StreamKind kind : {StreamKind::Default, StreamKind::Foreign, StreamKind::Foreign}) {
    add(kind);
  }
}

Streams::~Streams() {
  for (const auto& stream : table_) abandon(*stream);
}

StreamId Streams::idOf(const Stream& stream) {
  return StreamId{stream.generation} << kIndexBits | stream.index;
}

Stream& Streams::openByGeneration(StreamId id) const {
  const auto index = static_cast<StreamIndex>(id);
  if (index >= table_.size() || table_[index]->openings == 0 || idOf(*table_[index]) != id) {
    throw Error(ErrorCode::Closed, "The stream is closed.");
  }
  return *table_[index];
}

Stream* Streams::withHandle(StreamHandle handle, std::optional<OwnerId> owner) const {
  if (handle <= kLegacyStreamHandle) return table_[kDefaultIndex].get();
  for (const auto& stream : table_) {
    if (stream->openings > 0 && stream->handle == handle &&
        owner.value_or(stream->owner) == stream->owner) {
      return stream.get();
    }
  }
  return nullptr;
}

Stream* Streams::withIdentity(std::uint64_t identity) const {
  for (const auto& stream : table_) {
    if (stream->kind == StreamKind::Foreign && stream->identity == identity) return stream.get();
  }
  return nullptr;
}

bool Streams::anyForeignBusy() const {
  return std::any_of(begin(), end(), [](const auto& stream) {
    return (stream->kind == StreamKind::Foreign || stream->captures > 0) && stream->busy();
  });
}

bool Streams::anyCapturing() const {
  return std::any_of(begin(), end(), [&](const auto& stream) {
    const bool open = stream->openings > 0 || stream->kind == StreamKind::Default;
    return open && stream->captures == 0 && device_.isCapturing(stream->handle);
  });
}

Stream& Streams::vacant() {
  for (const auto& stream : table_) {
    if (stream->kind == StreamKind::Vacant) return *stream;
  }
  if (table_.size() > kMaxStreams + kUnknownIndex) {
    throw Error(ErrorCode::InvalidArgument,
                "A pool serves at most " + std::to_string(kMaxStreams) +
                    " streams at once. Close streams, and free their buffers.");
  }
  return *table_.emplace_back(
      std::make_unique<Stream>(device_, static_cast<StreamIndex>(table_.size())));
}

Stream& Streams::add(StreamKind kind, StreamHandle handle, OwnerId owner) {
  Stream& stream = vacant();
  stream.kind = kind;
  stream.handle = handle;
  stream.owner = owner;
  stream.identity.reset();
  stream.call = kNoCall;
  stream.usedByOthers = false;
  stream.onlyInCalls = kind == StreamKind::Foreign;
  stream.openings = kind == StreamKind::Owned || kind == StreamKind::Adopted ? 1 : 0;
  return stream;
}

void Streams::close(Stream& stream) noexcept {
  const bool goesOn = stream.kind == StreamKind::Adopted && stream.usedByOthers && stream.users > 0;
  if (goesOn || !stream.markEnd()) return abandon(stream);
  end(stream, StreamKind::Retired);
}

bool Streams::anyAccessedOf(OwnerId owner) const {
  return std::any_of(begin(), end(), [&](const auto& stream) {
    return stream->openings > 0 && stream->owner == owner && stream->accesses > 0;
  });
}

void Streams::closeAllOf(OwnerId owner) noexcept {
  for (const auto& stream : table_) {
    if (stream->openings == 0 || stream->owner != owner) continue;
    // Whoever lent an adopted stream may have destroyed it as the owner ended.
    if (stream->kind == StreamKind::Adopted) {
      abandon(*stream);
    } else {
      close(*stream);
    }
  }
}

void Streams::end(Stream& stream, StreamKind becomes) noexcept {
  if (stream.kind == StreamKind::Owned) {
    for (const auto& other : table_) {
      if (other->kind == StreamKind::Adopted && other->handle == stream.handle) abandon(*other);
    }
    device_.destroyStream(stream.handle);
  }
  stream.kind = becomes;
  stream.handle = 0;
  stream.openings = 0;
  stream.generation++;
}

}  // namespace vrampool
