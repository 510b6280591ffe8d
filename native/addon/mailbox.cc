#include "addon/mailbox.h"

#include <utility>

namespace vrampool::addon {

Mailbox::Mailbox(Napi::Env env) : env_(env) {
  for (napi_threadsafe_function& notifier : notifiers_) {
    const napi_status status =
        napi_create_threadsafe_function(env, nullptr, nullptr, Napi::String::New(env, "vrampool"),
                                        0, 1, nullptr, nullptr, this, deliver, &notifier);
    if (status != napi_ok) throw Napi::Error::New(env);
    napi_unref_threadsafe_function(env, notifier);
  }
  nextNotifier_ = notifiers_[0];
}

bool Mailbox::post(Task task) noexcept {
  const std::lock_guard lock(mutex_);
  if (nextNotifier_ == nullptr) return false;
  try {
    tasks_.push_back(std::move(task));
  } catch (const std::bad_alloc&) {
    return false;
  }
  // A script that ends right after the call that posted must still get its warning or event.
  if (onOwnThread()) napi_ref_threadsafe_function(env_, notifiers_[0]);
  posted_.notify_one();
  // One call for each task, so that promises continue between any two.
  napi_call_threadsafe_function(nextNotifier_, nextNotifier_, napi_tsfn_nonblocking);
  return true;
}

void Mailbox::offload(std::function<void()> work,
                      std::function<void(const std::exception_ptr&)> done,
                      const std::optional<StreamKey>& stream) {
  const auto job = jobs_.insert(jobs_.end(), {std::move(work), std::move(done), {}});
  try {
    runInBackground(
        [self = shared_from_this(), job] {
          try {
            job->work();
          } catch (...) {
            job->failure = std::current_exception();
          }
          const Task reply = [mailbox = self.get(), job](Napi::Env /*env*/) {
            job->done(job->failure);
            mailbox->jobs_.erase(job);
          };
          while (!self->post(reply)) std::this_thread::yield();  // Out of host memory.
        },
        stream);
  } catch (...) {
    jobs_.erase(job);
    throw;
  }
  keepLoopAlive(keptAlive_);
}

void Mailbox::keepLoopAlive(bool alive) {
  const std::lock_guard lock(mutex_);
  keptAlive_ = alive;
  if (nextNotifier_ == nullptr) return;
  if (alive || !jobs_.empty() || !tasks_.empty()) {
    napi_ref_threadsafe_function(env_, notifiers_[0]);
  } else {
    napi_unref_threadsafe_function(env_, notifiers_[0]);
  }
}

void Mailbox::close() {
  while (!jobs_.empty()) runFirst();
  const std::lock_guard lock(mutex_);
  for (napi_threadsafe_function notifier : notifiers_) {
    napi_release_threadsafe_function(notifier, napi_tsfn_abort);
  }
  nextNotifier_ = nullptr;
  tasks_.clear();
}

void Mailbox::deliver(napi_env env, napi_value /*function*/, void* mailbox, void* notifier) {
  if (env == nullptr) return;
  auto& self = *static_cast<Mailbox*>(mailbox);
  {
    const std::lock_guard lock(self.mutex_);
    self.nextNotifier_ = self.notifiers_[notifier == self.notifiers_[0] ? 1 : 0];
  }
  self.runFirst();
  self.keepLoopAlive(self.keptAlive_);
}

void Mailbox::runFirst() {
  std::unique_lock lock(mutex_);
  posted_.wait(lock, [this] { return !tasks_.empty(); });
  const Task task = std::move(tasks_.front());
  tasks_.pop_front();
  lock.unlock();
  try {
    const Napi::HandleScope scope(env_);
    task(env_);
  } catch (const std::exception&) {
    // The library's callbacks do not throw, so the thread is being terminated.
    return;
  }
}

}  // namespace vrampool::addon
