// The way from any thread onto a JavaScript thread.
#pragma once

#include <napi.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "transfer/background.h"

namespace vrampool::addon {

/// It keeps the event loop alive only when told to, and while it awaits background work or has a
/// task from its own thread.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  using Task = std::function<void(Napi::Env)>;

  explicit Mailbox(Napi::Env env);

  /// Runs the task in a later turn of the event loop. It calls no JavaScript, so a pool may be
  /// locked. False if the task will never run.
  bool post(Task task) noexcept;
  [[nodiscard]] bool onOwnThread() const { return std::this_thread::get_id() == thread_; }

  // The rest is for the JavaScript thread alone.
  /// Gives `work` to runInBackground(), and then calls `done` here with what it threw. Both are
  /// destroyed on this thread.
  void offload(std::function<void()> work, std::function<void(const std::exception_ptr&)> done,
               const std::optional<StreamKey>& stream = {});
  void keepLoopAlive(bool alive);
  /// Waits for the background work and calls its `done`. Must come before the destructor.
  void close();

 private:
  struct Job {
    std::function<void()> work;
    std::function<void(const std::exception_ptr&)> done;
    std::exception_ptr failure;
  };

  static void deliver(napi_env env, napi_value function, void* mailbox, void* notifier);
  /// Waits for a task, if there is none.
  void runFirst();

  napi_env env_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::condition_variable posted_;
  /// Node answers up to 1,000 calls of one notifier without turning the loop, even those that come
  /// meanwhile. So while it answers one, tasks call the other, and timers and sockets get a turn.
  std::array<napi_threadsafe_function, 2> notifiers_{};
  napi_threadsafe_function nextNotifier_ = nullptr;
  std::deque<Task> tasks_;
  std::list<Job> jobs_;
  bool keptAlive_ = false;
};

}  // namespace vrampool::addon
