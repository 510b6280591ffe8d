// One stream as the pool knows it, and its progress.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device/device.h"

namespace vrampool {

/// A stream's place in the pool's table of streams.
using StreamIndex = std::uint16_t;
constexpr StreamIndex kDefaultIndex = 0;
/// Owns the free blocks that have no pending work, which any stream may take.
constexpr StreamIndex kIdleIndex = 1;
/// Stands for work on streams that the pool was not told of.
constexpr StreamIndex kUnknownIndex = 2;

/// Counts the points of a stream's progress that the pool can ask about.
using Epoch = std::uint64_t;

/// Names a call of an adapted runtime, from Pool::beginCall().
using CallId = std::uint32_t;
constexpr CallId kNoCall = 0;

/// A point on one stream.
struct Stamp {
  StreamIndex stream;
  Epoch epoch;
};

enum class StreamKind : std::uint8_t {
  Default,
  Owned,
  Adopted,
  Retired,  ///< Closed. The work of buffers that outlive it goes to the default stream.
  Foreign,  ///< Its handle may be dead, so only a device-wide wait shows its progress.
  Vacant,   ///< The index is ready for another stream.
};

/// A free only notes the current epoch. An event is recorded later, and only if someone needs to
/// know when that epoch is complete.
class Stream {
 public:
  struct Mark {
    Epoch epoch;
    EventHandle event;
  };

  Stream(Device& device, StreamIndex index)
      : index(index), epoch_(index == kIdleIndex ? 0 : 1), device_(device) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// The epoch that covers all work queued so far.
  Epoch stamp() { return lastStamp_ = epoch_; }
  [[nodiscard]] bool isComplete(Epoch epoch) const { return epoch <= completed_; }
  [[nodiscard]] Epoch completed() const { return completed_; }
  [[nodiscard]] bool busy() const { return !isComplete(lastStamp_); }

  /// Whether its handle may be used to learn its progress.
  [[nodiscard]] bool observable() const;
  /// Learns how far the stream has come, without waiting.
  void poll();
  /// The same for a foreign stream, whose handle is known to be alive and not capturing.
  void pollThrough(StreamHandle live);
  /// An event that covers every stamp so far. None if the stream is idle or cannot be asked.
  std::optional<Mark> lastMark();
  /// Orders the later work of `waiter` after every stamp so far. False if that is not possible.
  bool orderBefore(StreamHandle waiter);
  /// Makes the handle unnecessary: marks the work so far, and has the default stream follow it if
  /// buffers are left. False if that fails.
  bool markEnd() noexcept;

  /// Around a device-wide wait: it completes the epoch that was ended before it began.
  Epoch endEpoch() { return index == kIdleIndex ? 0 : epoch_++; }
  void complete(Epoch epoch) noexcept;

  const StreamIndex index;
  StreamKind kind = StreamKind::Vacant;
  std::uint16_t generation = 0;
  OwnerId owner = kNoOwner;
  bool usedByOthers = false;  ///< Another runtime named it, and may go on after it is closed.
  /// Of a foreign stream: only calls of adapted runtimes have named it, so it has no other work.
  bool onlyInCalls = true;
  std::uint16_t captures = 0;  ///< The declared captures that it is or may be part of.
  StreamHandle handle = 0;
  std::optional<std::uint64_t> identity;  ///< Of a foreign stream.
  CallId call = kNoCall;                  ///< The latest call that allocated on a foreign stream.
  std::uint64_t users = 0;                ///< Buffers, slabs and claims that refer to it.
  std::uint32_t openings = 0;             ///< Closes still to come.
  std::uint32_t accesses = 0;             ///< Threads that use the handle outside the lock.

 private:
  static constexpr std::size_t kMaxMarks = 4;

  void markLastStamp(StreamHandle live);

  Epoch epoch_;
  Epoch lastStamp_ = 0;
  Epoch completed_ = 0;
  Device& device_;
  std::vector<Mark> marks_;  ///< Oldest first. Those past `recorded_` hold spare events.
  std::size_t recorded_ = 0;
};

}  // namespace vrampool
