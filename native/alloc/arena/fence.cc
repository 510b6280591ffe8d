#include "alloc/arena/fence.h"

#include <utility>
#include <vector>

namespace vrampool {
namespace {

class Wait : public DriverOperation {
 public:
  explicit Wait(Streams& streams) : streams_(streams) {}
  [[nodiscard]] bool claimsMemory() const override { return false; }
  ~Wait() override {
    if (!done_) return;
    for (const Stamp& end : ends_) streams_[end.stream].complete(end.epoch);
  }

 protected:
  Streams& streams_;
  std::vector<Stamp> ends_;
  bool done_ = false;
};

// An event that is recorded again meanwhile only covers more.
class StreamWait final : public Wait {
 public:
  explicit StreamWait(Streams& streams) : Wait(streams) {
    for (const auto& stream : streams) {
      const std::optional<Stream::Mark> mark = stream->lastMark();
      if (!mark) continue;
      ends_.push_back({stream->index, mark->epoch});
      events_.push_back(mark->event);
    }
  }

  [[nodiscard]] bool empty() const { return events_.empty(); }
  bool execute() override {
    for (const EventHandle event : events_) streams_.device().synchronizeEvent(event);
    return done_ = true;
  }

 private:
  std::vector<EventHandle> events_;
};

class Fence final : public Wait {
 public:
  Fence(Streams& streams, Allowance& allowance) : Wait(streams), allowance_(allowance) {
    ends_.reserve(streams.size());
    for (const auto& stream : streams) ends_.push_back({stream->index, stream->endEpoch()});
  }

  bool execute() override { return done_ = allowance_.mayFence = streams_.device().fence(); }

 private:
  Allowance& allowance_;
};

}  // namespace

std::unique_ptr<DriverOperation> waitForStreams(Streams& streams) {
  auto wait = std::make_unique<StreamWait>(streams);
  return wait->empty() ? nullptr : std::move(wait);
}

std::unique_ptr<DriverOperation> waitForKnownStreams(Streams& streams) {
  for (const auto& stream : streams) {
    const bool open = stream->openings > 0 || stream->kind == StreamKind::Default;
    if (open || (stream->kind == StreamKind::Retired && stream->users > 0)) stream->stamp();
  }
  return waitForStreams(streams);
}

std::unique_ptr<DriverOperation> waitForDevice(Streams& streams, Allowance& allowance) {
  if (!streams.device().fencesAreHarmless()) {
    allowance.mayFence = allowance.mayFence && !streams.anyCapturing();
    if (!allowance.mayFence) return nullptr;
  }
  return std::make_unique<Fence>(streams, allowance);
}

std::unique_ptr<DriverOperation> waitForFrees(Streams& streams, Allowance& allowance,
                                              bool lastResort) {
  const bool whole =
      streams.device().fencesAreHarmless() || (lastResort && streams.anyForeignBusy());
  auto operation = whole ? waitForDevice(streams, allowance) : nullptr;
  return operation ? std::move(operation) : waitForStreams(streams);
}

}  // namespace vrampool
