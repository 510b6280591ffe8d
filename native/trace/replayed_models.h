// The models of a replay. They give way by the scheduler's rule, but at once: a replay keeps the
// recorded order, so nothing can wait.
#pragma once

#include <string>
#include <vector>

#include "pool/models.h"
#include "scheduler/history.h"

namespace vrampool::trace {

struct ReplayedModel {
  std::string name;
  bool pinned = false;
  Size limit = 0;
  std::int32_t priority = 0;

  ModelId id = kNoModel;
  ModelState state = ModelState::Unloaded;
  std::uint32_t holds = 0;  ///< Its open budgets.
  scheduler::History history{};
  std::uint64_t awakeRows = 0;
  std::uint64_t asleepRows = 0;
  std::uint64_t countedUpTo = 0;
};

struct Swaps {
  std::uint64_t wakes = 0;
  Size movedBytes = 0;  ///< Off the device, and back.
};

class ReplayedModels : private Reclaimer {
 public:
  /// Unless it `evicts`, only sleep() takes a model off the device.
  ReplayedModels(Pool& pool, std::vector<ReplayedModel> models, bool evicts);
  ReplayedModels(const ReplayedModels&) = delete;
  ReplayedModels& operator=(const ReplayedModels&) = delete;
  ~ReplayedModels() override { pool_.setReclaimer(nullptr); }

  ReplayedModel& at(std::size_t index) { return all_.at(index); }
  /// With their rows counted up to now.
  const std::vector<ReplayedModel>& all();
  [[nodiscard]] const Swaps& swaps() const { return swaps_; }

  /// Makes it awake, and holds it. Throws OutOfMemory if it cannot wake.
  void lease(ReplayedModel& model, Size budget);
  /// For a request of `bytes` that was refused. False if idle models cannot make the room.
  bool evictFor(Size bytes);

  /// Until `bytes` are saved. Does nothing to a model that is in use, or that cannot sleep.
  void sleep(ReplayedModel& model, Size bytes);
  void unload(ReplayedModel& model);
  void unloadAll();
  /// Moves the clock on to the row that is played next, counted over all passes.
  void reach(std::uint64_t row) { row_ = row; }

 private:
  bool makeRoom(const Shortfall& shortfall, WaitId& /*waitId*/) override {
    return evictFor(shortfall.bytes);
  }
  void endCall(WaitId /*waitId*/) noexcept override {}
  [[nodiscard]] scheduler::Bytes lackFor(Size bytes) const;
  bool evict(scheduler::Bytes lack);
  void evict(ReplayedModel& model, Size bytes, Destination to);
  void countRows(ReplayedModel& model) const;
  void setState(ReplayedModel& model, ModelState state);

  Pool& pool_;
  Models models_;
  std::vector<ReplayedModel> all_;
  const bool evicts_;
  scheduler::Counters<std::uint64_t> counters_{};
  std::uint64_t row_ = 0;
  Swaps swaps_;
};

}  // namespace vrampool::trace
