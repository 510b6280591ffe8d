// A point in a stream's work, which a buffer's copies can wait for.
#pragma once

#include <memory>
#include <utility>

#include "pool/graphs.h"
#include "pool/in_flight_use.h"

namespace vrampool {

/// It keeps its device open, so it may outlive the pool.
class StreamMark {
 public:
  explicit StreamMark(std::shared_ptr<Device> device)
      : device_(std::move(device)), event_(device_->createEvent()) {}
  StreamMark(const StreamMark&) = delete;
  StreamMark& operator=(const StreamMark&) = delete;
  ~StreamMark() { device_->destroyEvent(event_); }

  void record(StreamHandle stream) {
    requireNoCapture(*device_, stream);
    device_->recordEvent(event_, stream);
  }
  /// Returns when the work before the mark is done.
  void waitThrough(const Access& access) {
    device_->waitForEvent(access.stream(), event_);
    access.finish();
  }

 private:
  std::shared_ptr<Device> device_;
  EventHandle event_;
};

}  // namespace vrampool
