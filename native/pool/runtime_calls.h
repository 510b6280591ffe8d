// The calls of adapted runtimes that are under way. Such a call waits for its own work unless it
// fails, so its end shows that the streams it used are idle, with no fence.
#pragma once

#include <algorithm>

#include "alloc/streams/streams.h"

namespace vrampool {

class RuntimeCalls {
 public:
  explicit RuntimeCalls(Streams& streams) : streams_(streams) {}

  CallId begin() noexcept {
    settle();
    Stream& unknown = streams_[kUnknownIndex];
    if (unknown.users == 0 && !unknown.busy()) unknown.onlyInCalls = true;
    underWay_++;
    return last_ = std::max<CallId>(last_ + 1, 1);
  }

  void end(CallId call, bool finished) noexcept {
    underWay_--;
    if (!finished) return streams_.noteFailedCall();
    settle();
    for (const auto& stream : streams_) {
      if (stream->identity && stream->call == call) stream->complete(stream->endEpoch());
    }
  }

  /// If no call is under way, completes the streams that only calls use.
  void settle() noexcept {
    if (underWay_ > 0) return;
    for (const auto& stream : streams_) {
      if (stream->busy() && streams_.finishesWithCalls(*stream))
        stream->complete(stream->endEpoch());
    }
  }

 private:
  Streams& streams_;
  std::uint32_t underWay_ = 0;
  CallId last_ = kNoCall;
};

}  // namespace vrampool
