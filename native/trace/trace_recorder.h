// Records a pool's allocations and frees to a file, with the work done on another thread.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "pool/observers.h"
#include "trace/row_formatter.h"
#include "trace/trace_file.h"

namespace vrampool::trace {

struct TraceLimits {
  Size fileBytes = kGiB;
  /// How long an allocation waits for the disk, once the buffer is full, before recording stops.
  std::chrono::milliseconds stall{5000};
};

/// The file is always a prefix of what happened, with no gap. If recording has to stop early, a
/// warning says why and the pool goes on.
class TraceRecorder final : public Recorder {
 public:
  /// `origin` names the setting in messages. Throws Error(Config) if no file can be created.
  /// A group's member gets a file of its own, with the times by which those can be merged.
  TraceRecorder(const std::string& path, const std::string& origin, WarningSink warn,
                const TraceLimits& limits = {}, bool ofMember = false);
  TraceRecorder(const TraceRecorder&) = delete;
  TraceRecorder& operator=(const TraceRecorder&) = delete;
  /// Completes the file. The pool must have let go of the recorder.
  ~TraceRecorder() override;

  /// Differs from the name asked for if that file existed.
  [[nodiscard]] const std::string& path() const { return file_.path(); }

  void onEvent(TraceEvent event, BudgetId budget) noexcept override;
  void onTag(TagId tag, const std::string& name) noexcept override;

 private:
  // On the pool's side. Its lock makes all callers one producer.
  void put(const TraceEvent& event) noexcept;
  bool claimLap() noexcept;

  // On the writer's side.
  void writeUntilDone() noexcept;
  /// These three give the reason why recording cannot go on, or an empty text.
  std::string writeEvents();
  std::string append(std::string_view rows);
  std::string appendSignOfLife(bool last);
  void reportStop(const std::string& reason);

  // A ring, indexed by event counts that only grow.
  std::vector<TraceEvent> ring_;
  std::atomic<std::uint64_t> pushed_{0};
  std::uint64_t claimed_ = 0;    ///< Pushing up to here needs no look at the writer.
  BudgetId budget_ = kNoBudget;  ///< That of the latest allocation.
  bool abandoned_ = false;
  const pid_t process_;
  const bool timed_;
  std::uint64_t time_ = 0;

  alignas(64) std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t written_ = 0;
  std::vector<std::pair<TagId, std::string>> newTags_;
  bool finishing_ = false;
  const char* producerProblem_ = nullptr;
  bool writerStopped_ = false;

  const TraceLimits limits_;
  const WarningSink warn_;
  std::uint64_t signOfLife_ = 0;
  RowFormatter formatter_;
  TraceFile file_;
  std::thread writer_;
};

}  // namespace vrampool::trace
