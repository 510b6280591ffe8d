// A pool opened from settings, with what runs beside it: its queue, idle release and trace
// recording.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "config/settings.h"
#include "pool/pool.h"
#include "runtime/admission_queue.h"
#include "runtime/exit_hook.h"
#include "runtime/idle_timer.h"
#include "runtime/transit.h"
#include "trace/trace_recorder.h"

namespace vrampool {

class ManagedPool {
 public:
  /// A shared pool serves every thread, and is kept open.
  enum class Use : std::uint8_t { Private, Shared };

  /// Chooses the device, opens the pool and takes its reserve, or throws and holds nothing.
  /// Warnings go to warnOnce().
  explicit ManagedPool(const Settings& settings, Use use = Use::Private);
  ManagedPool(const ManagedPool&) = delete;
  ManagedPool& operator=(const ManagedPool&) = delete;
  ~ManagedPool();

  Pool& pool() { return *pool_; }
  /// All threads wait in this one line.
  AdmissionQueue& queue() { return *queue_; }
  Transit& transit() { return *transit_; }
  /// As resolved: no auto and no share is left, and sizes are those that the pool uses.
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool shared() const { return shared_; }

  /// Refuses a name that the pool cannot tell apart from others. 0 lifts the limit.
  void setTagLimit(const std::string& name, Size bytes);

  /// Closes the pool, stops the timer and completes the trace. Harmless when repeated.
  void close() noexcept;
  /// From now on close() does nothing, for the sake of a user that can never let go of the pool.
  void keepOpen() noexcept { keptOpen_ = true; }
  /// Throws Error(InvalidArgument), with the reason, if close() would do nothing.
  void requireClosable() const;
  /// For an owner that has ended. A pool that is kept open only takes back what was the owner's,
  /// and if it is a private one, the tokens that nobody can receive any more.
  void leave(OwnerId owner) noexcept;

 private:
  void startThreads();
  void stopThreads() noexcept;

  Settings settings_;
  std::unique_ptr<Pool> pool_;
  std::unique_ptr<AdmissionQueue> queue_;
  std::optional<Transit> transit_;
  bool shared_;
  std::atomic<bool> keptOpen_{shared_};
  std::mutex stopMutex_;
  std::optional<IdleTimer> timer_;
  std::unique_ptr<trace::TraceRecorder> recorder_;
  std::optional<ExitHook> exitHook_;  // Last, so that it is the first to go.
};

}  // namespace vrampool
