// The models of a replay. They follow the eviction rule of native/admission/turns.cc, but at once:
// a replay keeps the recorded order, so nothing can wait.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pool/models.h"

namespace vrampool::trace {

struct ReplayedModel {
  std::string name;
  bool pinned = false;
  Size limit = 0;

  ModelId id = kNoModel;
  ModelState state = ModelState::Unloaded;
  std::uint64_t lastUse = 0;
  std::uint64_t awakeRows = 0;
  std::uint64_t asleepRows = 0;
  std::uint64_t countedUpTo = 0;
};

struct Swaps {
  std::uint64_t wakes = 0;
  Size movedBytes = 0;  ///< Off the device, and back.
};

class ReplayedModels {
 public:
  /// Unless it `evicts`, only sleep() takes a model off the device.
  ReplayedModels(Pool& pool, std::vector<ReplayedModel> models, bool evicts);

  ReplayedModel& at(std::size_t index) { return all_.at(index); }
  /// With their rows counted up to now.
  const std::vector<ReplayedModel>& all();
  [[nodiscard]] const Swaps& swaps() const { return swaps_; }

  /// Leaves room for a budget beside it. Throws OutOfMemory if it cannot wake.
  void bringIn(ReplayedModel& model, Size budget);
  void noteUse(ReplayedModel& model) { model.lastUse = ++uses_; }
  /// For a request that was refused. False if no model can leave for it.
  bool evictFor(const BudgetRequest& request);
  /// Does nothing to a model that is in use, or that cannot sleep.
  void sleep(ReplayedModel& model);
  void unload(ReplayedModel& model);
  void unloadAll();
  /// Moves the clock on to the row that is played next, counted over all passes.
  void reach(std::uint64_t row) { row_ = row; }

 private:
  bool evict(const Outlook& now, Size missing, ModelId except);
  void putToSleep(ReplayedModel& model);
  void wake(ReplayedModel& model, Size budget);
  void countRows(ReplayedModel& model) const;
  void setState(ReplayedModel& model, ModelState state);

  Pool& pool_;
  Models models_;
  std::vector<ReplayedModel> all_;
  const bool evicts_;
  std::uint64_t uses_ = 0;
  std::uint64_t row_ = 0;
  Swaps swaps_;
};

}  // namespace vrampool::trace
