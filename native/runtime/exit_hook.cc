#include "runtime/exit_hook.h"

#include <pthread.h>

#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <utility>

namespace vrampool {
namespace {

struct Hooks {
  std::mutex mutex;
  std::set<ExitHook*> live;
  std::set<Backend> registered;
};

// Never destroyed: other threads may open and close pools while the process exits.
Hooks& hooks() {
  static Hooks* const state = [] {
    auto* created = new Hooks;
    pthread_atfork([] { hooks().mutex.lock(); }, [] { hooks().mutex.unlock(); },
                   [] {
                     hooks().live.clear();
                     hooks().mutex.unlock();
                   });
    return created;
  }();
  return *state;
}

}  // namespace

ExitHook::ExitHook(Backend backend, std::function<void()> action) : action_(std::move(action)) {
  const std::lock_guard lock(hooks().mutex);
  // Handlers run last to first, so each backend needs one that is younger than its driver's.
  if (hooks().registered.count(backend) == 0) {
    if (std::atexit(runAll) != 0) throw std::bad_alloc();
    hooks().registered.insert(backend);
  }
  hooks().live.insert(this);
}

ExitHook::~ExitHook() {
  const std::lock_guard lock(hooks().mutex);
  hooks().live.erase(this);
}

void ExitHook::runAll() {
  const std::lock_guard lock(hooks().mutex);
  for (const ExitHook* hook : std::exchange(hooks().live, {})) hook->action_();
}

}  // namespace vrampool
