// The way from any thread onto a JavaScript thread.
#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace vrampool::addon {

/// It keeps the event loop alive only while it is held, or has a task from its own thread.
class Mailbox {
 public:
  using Task = std::function<void(Napi::Env)>;

  explicit Mailbox(Napi::Env env);

  /// Runs the task in a later turn of the event loop. It calls no JavaScript, so a pool may be
  /// locked. False if the task will never run.
  bool post(Task task) noexcept;
  [[nodiscard]] bool onOwnThread() const { return std::this_thread::get_id() == thread_; }

  // The rest is for the JavaScript thread alone.
  void setHeld(bool held);
  /// Must come before the mailbox is destroyed.
  void close();

 private:
  static void deliver(napi_env env, napi_value function, void* mailbox, void* data);

  napi_env env_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::mutex mutex_;
  napi_threadsafe_function wake_ = nullptr;
  std::vector<Task> tasks_;
  bool held_ = false;
};

}  // namespace vrampool::addon
