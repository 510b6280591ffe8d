// The pool's table of streams.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "alloc/streams/stream.h"

namespace vrampool {

constexpr std::size_t kMaxStreams = 4096;
constexpr StreamHandle kLegacyStreamHandle = 1;
/// Names a different stream on each thread.
constexpr StreamHandle kPerThreadStreamHandle = 2;

class Streams {
 public:
  explicit Streams(Device& device);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  [[nodiscard]] Device& device() const { return device_; }
  Stream& operator[](StreamIndex index) const { return *table_[index]; }
  [[nodiscard]] auto begin() const { return table_.begin(); }
  [[nodiscard]] auto end() const { return table_.end(); }
  [[nodiscard]] std::size_t size() const { return table_.size(); }
  /// Whether the pool has ever had a stream besides the default one.
  [[nodiscard]] bool several() const { return table_.size() > kUnknownIndex + 1; }

  /// The open stream with this id. Throws Error(Closed) if there is none.
  [[nodiscard]] Stream& open(StreamId id) const {
    return id == kDefaultStream ? *table_[kDefaultIndex] : openByGeneration(id);
  }
  static StreamId idOf(const Stream& stream);

  /// The default stream or an open one, if the handle is theirs. Optionally only of one owner.
  [[nodiscard]] Stream* withHandle(StreamHandle handle, std::optional<OwnerId> owner) const;
  [[nodiscard]] Stream* withIdentity(std::uint64_t identity) const;

  /// Takes a vacant index. Throws Error(InvalidArgument) past kMaxStreams.
  Stream& add(StreamKind kind, StreamHandle handle = 0, OwnerId owner = kNoOwner);
  /// Ends an owned or adopted stream.
  void close(Stream& stream) noexcept;
  /// Whether a thread uses the handle of one of the owner's streams.
  [[nodiscard]] bool anyAccessedOf(OwnerId owner) const;
  /// Ends the owner's streams, none of which may be accessed.
  void closeAllOf(OwnerId owner) noexcept;

  [[nodiscard]] bool isComplete(const Stamp& stamp) const {
    return table_[stamp.stream]->isComplete(stamp.epoch);
  }

  /// Whether any has work that only a fence can show to be done.
  [[nodiscard]] bool anyForeignBusy() const;
  /// Whether any is capturing a graph that was not declared.
  [[nodiscard]] bool anyCapturing() const;

  /// Notes a call of an adapted runtime that may have left work, on any foreign stream.
  void noteFailedCall() { failedCall_ = table_[kUnknownIndex]->stamp(); }
  /// Whether the stream has no work but that of calls which are under way.
  [[nodiscard]] bool finishesWithCalls(const Stream& stream) const {
    return stream.kind == StreamKind::Foreign && stream.onlyInCalls &&
           table_[kUnknownIndex]->isComplete(failedCall_);
  }

 private:
  [[nodiscard]] Stream& openByGeneration(StreamId id) const;
  Stream& vacant();
  /// Ends it without using its handle, which leaves it as hard to observe as a foreign stream.
  void abandon(Stream& stream) noexcept { end(stream, StreamKind::Foreign); }
  void end(Stream& stream, StreamKind becomes) noexcept;

  Device& device_;
  Epoch failedCall_ = 0;
  std::vector<std::unique_ptr<Stream>> table_;
};

}  // namespace vrampool
