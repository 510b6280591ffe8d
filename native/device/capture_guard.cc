#include "device/capture_guard.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>

namespace vrampool {

struct CaptureGate {
  template <class Predicate>
  [[nodiscard]] bool anyGuard(const Predicate& predicate) const {
    return std::any_of(guards.begin(), guards.end(), predicate);
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::list<const CaptureGuard*> guards;
  std::set<std::thread::id> pausing;  ///< The threads that wait for a pause or hold one.
  std::set<std::thread::id> holding;
};

namespace {

// Never destroyed, since runtimes still work while the process exits.
CaptureGate& gateOf(int gpu) {
  static auto* const mutex = new std::mutex;
  static auto* const gates = new std::map<int, CaptureGate>;
  const std::lock_guard lock(*mutex);
  return (*gates)[gpu];
}

}  // namespace

CaptureGuard::CaptureGuard(const DeviceInfo& device, OwnThread ownThread)
    : gate_(device.backend == Backend::Cuda ? &gateOf(device.ordinal) : nullptr),
      ownThread_(ownThread) {
  if (gate_ == nullptr) return;
  std::unique_lock lock(gate_->mutex);
  if (gate_->holding.count(thread_) == 0) {
    // A waiting pause waits for this thread's outer guard.
    if (!gate_->anyGuard([&](const CaptureGuard* other) { return other->thread_ == thread_; })) {
      gate_->changed.wait_for(lock, kPatience, [&] { return gate_->pausing.empty(); });
    }
    gate_->changed.wait(lock, [&] { return gate_->holding.empty(); });
  }
  gate_->guards.push_back(this);
}

CaptureGuard::~CaptureGuard() {
  if (gate_ == nullptr) return;
  const std::lock_guard lock(gate_->mutex);
  gate_->guards.remove(this);
  gate_->changed.notify_all();
}

CapturePause::CapturePause(int gpu, std::chrono::milliseconds patience) : gate_(gateOf(gpu)) {
  const std::thread::id self = std::this_thread::get_id();
  const auto ownCapture = [&](const CaptureGuard* guard) {
    return guard->thread_ == self && guard->ownThread_ == CaptureGuard::OwnThread::MayCapture;
  };
  const auto running = [&](const CaptureGuard* guard) {
    return gate_.pausing.count(guard->thread_) == 0;
  };

  // Nothing may throw once the thread counts as pausing, or its guards would be ignored for good.
  std::set<std::thread::id> holder{self};
  std::unique_lock lock(gate_.mutex);
  if (gate_.anyGuard(ownCapture)) return;
  registered_ = gate_.pausing.insert(self).second;
  gate_.changed.notify_all();
  held_ = gate_.changed.wait_for(lock, patience, [&] { return !gate_.anyGuard(running); });
  if (held_) gate_.holding.merge(holder);
}

CapturePause::~CapturePause() {
  if (!registered_) return;
  const std::thread::id self = std::this_thread::get_id();
  std::unique_lock lock(gate_.mutex);
  gate_.holding.erase(self);
  gate_.changed.notify_all();
  // Its guarded code may capture as soon as it goes on.
  if (gate_.anyGuard([&](const CaptureGuard* guard) { return guard->thread_ == self; })) {
    gate_.changed.wait(lock, [&] { return gate_.holding.empty(); });
  }
  gate_.pausing.erase(self);
  gate_.changed.notify_all();
}

}  // namespace vrampool
