#include "alloc/streams/stream.h"

#include <algorithm>
#include <exception>

namespace vrampool {

Stream::~Stream() {
  for (const Mark& mark : marks_) device_.destroyEvent(mark.event);
}

// Asking about a stream that is being captured would spoil the graph.
bool Stream::observable() const {
  return kind != StreamKind::Foreign && captures == 0 && !device_.isCapturing(handle);
}

void Stream::poll() {
  if (busy() && observable()) pollThrough(handle);
}

void Stream::pollThrough(StreamHandle live) {
  while (recorded_ > 0 && device_.isEventDone(marks_.front().event)) complete(marks_.front().epoch);
  if (!busy()) return;
  // A retired stream's marks lie on the stream that it was, not on the one that it is now.
  const bool handleTellsAll = kind != StreamKind::Retired || recorded_ == 0;
  if (handleTellsAll && device_.isStreamIdle(live)) return complete(endEpoch());
  markLastStamp(live);
}

std::optional<Stream::Mark> Stream::lastMark() {
  if (!busy() || !observable()) return std::nullopt;
  markLastStamp(handle);
  return marks_[recorded_ - 1];
}

bool Stream::orderBefore(StreamHandle waiter) {
  if (!busy()) return true;
  const std::optional<Mark> mark = lastMark();
  if (mark) device_.waitForEvent(waiter, mark->event);
  return mark.has_value();
}

bool Stream::markEnd() noexcept {
  if (users > 0) stamp();
  if (!busy()) return true;
  try {
    return users > 0 ? orderBefore(0) : lastMark().has_value();
  } catch (const std::exception&) {
    return false;
  }
}

void Stream::complete(Epoch epoch) noexcept {
  completed_ = std::max(completed_, epoch);
  for (; recorded_ > 0 && isComplete(marks_.front().epoch); recorded_--) {
    std::rotate(marks_.begin(), marks_.begin() + 1, marks_.end());
  }
}

void Stream::markLastStamp(StreamHandle live) {
  if (recorded_ > 0 && marks_[recorded_ - 1].epoch >= lastStamp_) return;
  const std::size_t position = std::min(recorded_, kMaxMarks - 1);  // The newest may move forward.
  if (position == marks_.size()) {
    marks_.reserve(kMaxMarks);
    marks_.push_back({0, device_.createEvent()});
  }
  // A retired stream's later marks lie on the default stream, and must cover its own work too.
  if (kind == StreamKind::Retired && recorded_ > 0) {
    device_.waitForEvent(live, marks_[recorded_ - 1].event);
  }
  device_.recordEvent(marks_[position].event, live);
  marks_[position].epoch = endEpoch();
  recorded_ = position + 1;
}

}  // namespace vrampool
