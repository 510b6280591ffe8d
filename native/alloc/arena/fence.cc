#include "alloc/arena/fence.h"

#include <functional>
#include <utility>
#include <vector>

namespace vrampool {
namespace {

/// If `wait` returns true, the streams have come as far as `ends`.
class Wait final : public DriverOperation {
 public:
  Wait(Streams& streams, std::vector<Stamp> ends, std::function<bool()> wait)
      : streams_(streams), ends_(std::move(ends)), wait_(std::move(wait)) {}
  ~Wait() override {
    if (!done_) return;
    for (const Stamp& end : ends_) streams_[end.stream].complete(end.epoch);
  }

  bool execute() override { return done_ = wait_(); }
  [[nodiscard]] bool claimsMemory() const override { return false; }

 private:
  Streams& streams_;
  std::vector<Stamp> ends_;
  std::function<bool()> wait_;
  bool done_ = false;
};

// An event that is recorded again meanwhile only covers more.
std::unique_ptr<DriverOperation> waitForLastStamps(Streams& streams) {
  std::vector<Stamp> ends;
  std::vector<EventHandle> events;
  for (const auto& stream : streams) {
    const std::optional<Stream::Mark> mark = stream->lastMark();
    if (!mark) continue;
    ends.push_back({stream->index, mark->epoch});
    events.push_back(mark->event);
  }
  if (events.empty()) return nullptr;
  return std::make_unique<Wait>(streams, std::move(ends), [&streams, events] {
    for (const EventHandle event : events) streams.device().synchronizeEvent(event);
    return true;
  });
}

}  // namespace

std::unique_ptr<DriverOperation> waitForKnownStreams(Streams& streams) {
  for (const auto& stream : streams) {
    const bool open = stream->openings > 0 || stream->kind == StreamKind::Default;
    if (open || (stream->kind == StreamKind::Retired && stream->users > 0)) stream->stamp();
  }
  return waitForLastStamps(streams);
}

std::unique_ptr<DriverOperation> waitForDevice(Streams& streams, Allowance& allowance) {
  if (!streams.device().fencesAreHarmless()) {
    allowance.mayFence = allowance.mayFence && !streams.anyCapturing();
    if (!allowance.mayFence) return nullptr;
  }
  std::vector<Stamp> ends;
  ends.reserve(streams.size());
  for (const auto& stream : streams) ends.push_back({stream->index, stream->endEpoch()});
  return std::make_unique<Wait>(streams, std::move(ends),
                                [&] { return allowance.mayFence = streams.device().fence(); });
}

std::unique_ptr<DriverOperation> waitForFrees(Streams& streams, Allowance& allowance,
                                              bool lastResort) {
  const bool whole =
      streams.device().fencesAreHarmless() || (lastResort && streams.anyForeignBusy());
  auto operation = whole ? waitForDevice(streams, allowance) : nullptr;
  return operation ? std::move(operation) : waitForLastStamps(streams);
}

}  // namespace vrampool
