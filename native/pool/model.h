// The one owner of what a pool knows about a model.
#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "base/format.h"
#include "pool/stats.h"
#include "residency/residency.h"

namespace vrampool {

/// Whether a model is loaded is for the scheduler to say, through setState(). Whether it is asleep
/// follows from the moves of its pages, and a model may be unloaded or closed in its sleep.
class Model {
 public:
  explicit Model(ModelId id) : id_(id) {}

  /// For a new model, which takes over the arena of the last one with this id.
  void define(std::string name, std::string copyOf, TagId label) noexcept {
    name_ = std::move(name);
    copyOf_ = std::move(copyOf);
    label_ = label;
    state_ = ModelState::Unloaded;
    forgotten_ = false;
  }
  [[nodiscard]] ModelId id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// For a numbered copy, the name without the number. Otherwise empty.
  [[nodiscard]] const std::string& copyOf() const { return copyOf_; }
  /// The name as a tag, which is how a trace shows it.
  [[nodiscard]] TagId label() const { return label_; }

  [[nodiscard]] ModelState state() const {
    return state_ == ModelState::Awake && detached() ? ModelState::Asleep : state_;
  }
  [[nodiscard]] bool closed() const { return state_ == ModelState::Closed; }
  /// Awake stands for loaded, and Asleep is not allowed.
  void setState(ModelState state) { state_ = state; }
  /// Nobody will name it again, so its id is free once its last buffer and budget are gone.
  [[nodiscard]] bool forgotten() const { return forgotten_; }
  void forget() { forgotten_ = true; }

  /// From the start of an eviction to the end of the restore, nobody may touch its resident
  /// buffers.
  [[nodiscard]] bool asleep() const { return sleep_ != Sleep::Awake; }
  /// It is asleep and its queued work is done. Only a PageMover may now change its arena's pages.
  [[nodiscard]] bool detached() const { return sleep_ == Sleep::Detached; }
  void fallAsleep() { sleep_ = std::max(sleep_, Sleep::Falling); }
  void detach() { sleep_ = Sleep::Detached; }
  /// None of its bytes may be saved.
  void wake() {
    sleep_ = Sleep::Awake;
    residency_.clearBoundary();
  }
  /// Throws Error(Asleep) if it is, for a resident buffer of that size.
  void requireAwake(Size bytes) const {
    if (!asleep()) return;
    throw Error(ErrorCode::Asleep,
                "The buffer of " + formatSize(bytes) + " belongs to the model " + quote(name_) +
                    ", which is asleep. Touch it only inside the model's use().");
  }

  /// Whether a copy or an allocation is using it, in which case it cannot begin to leave.
  [[nodiscard]] bool inUse() const {
    return allocations_ > 0 || (arena_ && arena_->deferrals.anyInFlight());
  }
  /// These go around a call that may add a resident buffer. The second is true if no other is left.
  void beginAllocation() { allocations_++; }
  bool endAllocation() { return --allocations_ == 0; }

  /// What a library holds for the model, and gives up instead of saving when that sleeps.
  [[nodiscard]] Size scratchBytes() const { return scratchBytes_; }
  /// A `sign` of kMinus takes the buffer out.
  void countScratch(const Block& buffer, Size sign) {
    if (buffer.source == Source::Scratch) scratchBytes_ += sign * buffer.use.allocated();
  }

  /// Null before its first resident buffer, in the segments layout, and if the device has no
  /// addresses to spare. Its buffers then lie in the shared arena, and cannot move.
  [[nodiscard]] Arena* arena() const { return arena_.get(); }
  void setArena(std::unique_ptr<Arena> arena) noexcept { arena_ = std::move(arena); }
  [[nodiscard]] bool inArena(const Block& block) const {
    return arena_ && arena_->pages().range().contains(block.address);
  }
  /// The size of its arena's pages, and of those of them that are on the device.
  [[nodiscard]] Size pageBytes() const { return arena_ ? arena_->pages().bytes() : 0; }
  [[nodiscard]] Size mappedBytes() const {
    return arena_ ? pageBytes() - arena_->pages().evictedBytes() : 0;
  }
  [[nodiscard]] Residency& residency() { return residency_; }
  [[nodiscard]] const Residency& residency() const { return residency_; }

 private:
  enum class Sleep : std::uint8_t { Awake, Falling, Detached };

  const ModelId id_;
  std::string name_;
  std::string copyOf_;
  TagId label_ = kNoTag;
  ModelState state_ = ModelState::Closed;
  Sleep sleep_ = Sleep::Awake;
  bool forgotten_ = false;
  std::uint32_t allocations_ = 0;
  Size scratchBytes_ = 0;
  std::unique_ptr<Arena> arena_;
  Residency residency_;
};

}  // namespace vrampool
