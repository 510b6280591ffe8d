// Opening, recognising and closing a pool's streams.
#pragma once

#include <optional>

#include "pool/locked_pool.h"

namespace vrampool {

/// A stream's handle may be in use without the lock while its `accesses` are above 0, so whatever
/// would invalidate the handle waits for those to end. Such methods let go of the lock.
class StreamRegistry {
 public:
  explicit StreamRegistry(LockedPool& locked) : locked_(locked), streams_(locked->streams) {}

  Stream& add(StreamKind kind, StreamHandle handle = 0, OwnerId owner = kNoOwner);
  StreamId adopt(StreamHandle handle, OwnerId owner);
  /// Another runtime's stream, or the unknown one if it cannot be told apart. It may let go of the
  /// lock.
  Stream& foreign(std::optional<StreamHandle> handle, bool capturing);

  void synchronize(StreamId id);
  void close(StreamId id);
  /// False if the pool has closed meanwhile.
  bool awaitAccessesOf(OwnerId owner) noexcept;
  /// The lock must have been held since awaitAccessesOf().
  void closeAllOf(OwnerId owner) noexcept;

 private:
  void vacateUnused(const std::vector<Arena*>& arenas);
  [[nodiscard]] bool tooManyForeign() const;

  LockedPool& locked_;
  Streams& streams_;
};

}  // namespace vrampool
