#include "addon/mailbox.h"

#include <utility>

namespace vrampool::addon {

Mailbox::Mailbox(Napi::Env env) : env_(env) {
  const napi_status status =
      napi_create_threadsafe_function(env, nullptr, nullptr, Napi::String::New(env, "vrampool"), 0,
                                      1, nullptr, nullptr, this, deliver, &wake_);
  if (status != napi_ok) throw Napi::Error::New(env);
  napi_unref_threadsafe_function(env, wake_);
}

bool Mailbox::post(Task task) noexcept {
  const std::lock_guard lock(mutex_);
  if (wake_ == nullptr) return false;
  try {
    tasks_.push_back(std::move(task));
  } catch (const std::bad_alloc&) {
    return false;
  }
  // A script that ends right after the call that posted must still get its warning or event.
  if (onOwnThread()) napi_ref_threadsafe_function(env_, wake_);
  return tasks_.size() > 1 ||
         napi_call_threadsafe_function(wake_, nullptr, napi_tsfn_nonblocking) == napi_ok;
}

void Mailbox::setHeld(bool held) {
  const std::lock_guard lock(mutex_);
  held_ = held;
  if (wake_ == nullptr) return;
  if (held || !tasks_.empty()) {
    napi_ref_threadsafe_function(env_, wake_);
  } else {
    napi_unref_threadsafe_function(env_, wake_);
  }
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  if (wake_ != nullptr) napi_release_threadsafe_function(wake_, napi_tsfn_abort);
  wake_ = nullptr;
  tasks_.clear();
}

void Mailbox::deliver(napi_env env, napi_value /*function*/, void* mailbox, void* /*data*/) {
  if (env == nullptr) return;
  auto& self = *static_cast<Mailbox*>(mailbox);
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(self.mutex_);
    tasks.swap(self.tasks_);
  }
  self.setHeld(self.held_);
  for (const Task& task : tasks) {
    try {
      task(env);
    } catch (const std::exception&) {
      // The library's callbacks do not throw, so the thread is being terminated.
      continue;
    }
  }
}

}  // namespace vrampool::addon
