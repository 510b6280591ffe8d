// Tells a pool's recorder and listeners what happens in it.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "alloc/heap/block.h"
#include "pool/observers.h"

namespace vrampool {

class Notifier {
 public:
  void setRecorder(Recorder* recorder) noexcept { recorder_ = recorder; }
  void record(TraceOp op, Size bytes, TagId tag, std::uint32_t index = 0,
              StreamIndex stream = 0) const noexcept {
    if (recorder_ != nullptr)
      recorder_->onEvent(TraceEvent{op, stream, tag, index, bytes}, kNoBudget);
  }
  /// It reads the buffer only while a trace is being recorded, so that a hit costs one test.
  void recordAlloc(const Block& buffer, BudgetId budget) const noexcept {
    if (recorder_ == nullptr) return;
    const UseFields& use = buffer.use;
    recorder_->onEvent(
        TraceEvent{TraceOp::Alloc, buffer.stream, use.tag, buffer.index, use.requested}, budget);
  }
  void recordTag(TagId tag, const std::string& name) const noexcept {
    if (recorder_ != nullptr) recorder_->onTag(tag, name);
  }

  void add(Listener* listener) { listeners_.push_back(listener); }
  void remove(Listener* listener) noexcept {
    listeners_.erase(std::remove(listeners_.begin(), listeners_.end(), listener), listeners_.end());
  }

  /// Room is announced once for each watch, so that a free costs one test while nobody waits.
  void watchForRoom() noexcept { watched_ = true; }
  void announceRoom() noexcept {
    if (!watched_) return;
    watched_ = false;
    for (Listener* listener : listeners_) listener->onRoom();
  }
  void announceGrowth(Size bytes, Size reserved) const noexcept {
    for (Listener* listener : listeners_) listener->onGrow(bytes, reserved);
  }
  /// No observer hears anything after this, so a closed pool has none to remove.
  void announceClose() noexcept {
    recorder_ = nullptr;
    for (Listener* listener : std::exchange(listeners_, {})) listener->onClose();
  }

  /// Counts the refusal, tells the listeners and throws OutOfMemory.
  [[noreturn]] void refuse(const Shortage& shortage) {
    const OutOfMemory error(shortage);
    refusals_++;
    for (Listener* listener : listeners_) listener->onOutOfMemory(error);
    throw OutOfMemory(error);
  }
  [[nodiscard]] std::uint64_t refusals() const { return refusals_; }

 private:
  bool watched_ = false;
  Recorder* recorder_ = nullptr;
  std::vector<Listener*> listeners_;
  std::uint64_t refusals_ = 0;
};

}  // namespace vrampool
