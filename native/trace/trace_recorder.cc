#include "trace/trace_recorder.h"

#include <unistd.h>

#include <algorithm>
#include <new>
#include <system_error>

#include "base/format.h"
#include "pool/pool.h"

namespace vrampool::trace {
namespace {

constexpr std::uint64_t kRingEvents = 1U << 18;
// The producer takes the lock, and wakes the writer, once in this many events.
constexpr std::uint64_t kLapEvents = kRingEvents / 16;
constexpr std::uint64_t kBatchEvents = 4096;
constexpr std::chrono::milliseconds kFlushPeriod{100};
constexpr Size kRoomForLastLine = 256;

constexpr std::uint64_t kSignOfLifeMs = 1000;

TraceEvent timeEvent() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return TraceEvent{TraceOp::Time, 0, kNoTag, 0,
                    static_cast<Size>(now / std::chrono::milliseconds(1))};
}

static_assert(kMaxStreams <= 1U << 12, "a TraceEvent has 12 bits for the stream");

}  // namespace

TraceRecorder::TraceRecorder(const std::string& path, const std::string& origin, WarningSink warn,
                             const TraceLimits& limits, bool ofMember)
    : ring_(kRingEvents),
      process_(getpid()),
      timed_(ofMember),
      limits_(limits),
      warn_(std::move(warn)),
      file_(path, origin, ofMember) {
  if (file_.path() != path && !ofMember) {
    warn_(path + " exists, so the trace goes to " + file_.path() + ".");
  }
  if (const std::string problem = append(kHeader); !problem.empty()) {
    abandoned_ = true;
    reportStop(problem);
    return;
  }
  writer_ = std::thread([this] { writeUntilDone(); });
}

TraceRecorder::~TraceRecorder() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  changed_.notify_all();
  if (writer_.joinable()) writer_.join();
}

inline void TraceRecorder::put(const TraceEvent& event) noexcept {
  const std::uint64_t at = pushed_.load(std::memory_order_relaxed);
  if (at == claimed_ && (abandoned_ || !claimLap())) return;
  ring_[at % kRingEvents] = event;
  pushed_.store(at + 1, std::memory_order_release);
}

void TraceRecorder::onEvent(TraceEvent event, BudgetId budget) noexcept {
  if (timed_) {
    const TraceEvent time = timeEvent();
    if (std::exchange(time_, time.bytes) != time.bytes) put(time);
  }
  if (event.op == TraceOp::Alloc && std::exchange(budget_, budget) != budget) {
    put(TraceEvent{TraceOp::For, 0, kNoTag, budget, 0});
  }
  put(event);
}

void TraceRecorder::onTag(TagId tag, const std::string& name) noexcept {
  if (abandoned_ || getpid() != process_) return;
  const std::lock_guard lock(mutex_);
  try {
    newTags_.emplace_back(tag, name);
  } catch (const std::bad_alloc&) {
    producerProblem_ = "the process ran out of memory";
    claimed_ = pushed_;
    abandoned_ = true;
  }
}

bool TraceRecorder::claimLap() noexcept {
  // A forked child has no writer.
  abandoned_ = getpid() != process_;
  if (abandoned_) return false;
  std::unique_lock lock(mutex_);
  changed_.notify_all();
  const auto hasRoom = [&] { return claimed_ + kLapEvents - written_ <= kRingEvents; };
  if (!changed_.wait_for(lock, limits_.stall, [&] { return writerStopped_ || hasRoom(); })) {
    producerProblem_ = "the disk did not keep up";
  }
  abandoned_ = writerStopped_ || producerProblem_ != nullptr;
  if (!abandoned_) claimed_ += kLapEvents;
  return !abandoned_;
}

void TraceRecorder::writeUntilDone() noexcept {
  try {
    std::string problem;
    try {
      problem = writeEvents();
    } catch (const std::bad_alloc&) {
      problem = "the process ran out of memory";
    }
    if (!problem.empty()) reportStop(problem);
  } catch (const std::exception&) {
    // There is no memory left even for the warning.
  }
  const std::lock_guard lock(mutex_);
  writerStopped_ = true;
  changed_.notify_all();
}

std::string TraceRecorder::writeEvents() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait_for(lock, kFlushPeriod,
                      [&] { return finishing_ || pushed_ - written_ >= kLapEvents; });
    const bool last = finishing_ || producerProblem_ != nullptr;
    const std::uint64_t end = pushed_.load(std::memory_order_acquire);
    for (const auto& [tag, name] : std::exchange(newTags_, {})) formatter_.nameTag(tag, name);
    while (written_ < end) {
      const std::uint64_t start = written_ % kRingEvents;
      const std::uint64_t count = std::min({end - written_, kBatchEvents, kRingEvents - start});
      lock.unlock();
      std::string problem = append(formatter_.format(&ring_[start], count));
      if (!problem.empty()) return problem;
      lock.lock();
      written_ += count;
      changed_.notify_all();
    }
    if (last && producerProblem_ != nullptr) return producerProblem_;
    lock.unlock();
    std::string problem = appendSignOfLife(last);
    lock.lock();
    if (last || !problem.empty()) return problem;
  }
}

// A member's buffers count until its file ends, and one that is killed writes no last line.
std::string TraceRecorder::appendSignOfLife(bool last) {
  if (!timed_) return {};
  const TraceEvent time = timeEvent();
  const bool due = last || time.bytes - signOfLife_ >= kSignOfLifeMs;
  // Events that are still in the ring came earlier.
  if (!due || pushed_ != written_) return {};
  signOfLife_ = time.bytes;
  return append(formatter_.format(&time, 1));
}

std::string TraceRecorder::append(std::string_view rows) {
  if (file_.size() + rows.size() + kRoomForLastLine > limits_.fileBytes) {
    return "the file reached its limit of " + formatSize(limits_.fileBytes);
  }
  const int error = file_.append(rows);
  return error == 0 ? "" : "writing failed: " + std::generic_category().message(error);
}

void TraceRecorder::reportStop(const std::string& reason) {
  if (file_.size() > 0) file_.append("# warning: recording stopped here because " + reason + "\n");
  warn_("Recording to " + file_.path() + " stopped because " + reason +
        ". The file holds everything before that, and the pool goes on.");
}

}  // namespace vrampool::trace
