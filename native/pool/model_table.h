// A pool's models, by id.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "accounts/quota.h"
#include "pool/model.h"
#include "pool/notifier.h"

namespace vrampool {

/// A Model keeps its address while the pool is open, but iterators last only as long as the lock is
/// held. kNoModel has an entry that is always closed and awake, which iteration skips.
class ModelTable {
 public:
  using DropScratch = std::function<void(ModelId)>;

  ModelTable(Ledger& ledger, Quota& quota, const PageStore& store, const Notifier& notifier)
      : ledger_(ledger), quota_(quota), store_(store), notifier_(notifier) {
    models_.emplace_back(kNoModel);
  }

  Model& operator[](std::size_t id) { return models_[id]; }
  const Model& operator[](std::size_t id) const { return models_[id]; }
  /// For an id from outside the pool. Throws std::out_of_range if it was never given out.
  [[nodiscard]] const Model& at(ModelId id) const { return models_.at(id); }
  [[nodiscard]] auto begin() const { return std::next(models_.begin()); }
  [[nodiscard]] auto end() const { return models_.end(); }
  /// The highest id so far, which is kNoModel until the first is defined.
  [[nodiscard]] std::size_t lastId() const { return models_.size() - 1; }
  [[nodiscard]] bool empty() const { return lastId() == kNoModel; }

  ModelId define(const std::string& name, const std::string& copyOf, TagId label, Size limit);
  void setState(ModelId id, ModelState state) noexcept;
  /// Tells the group and the trace that a model has slept, woken or been unloaded.
  void announceMove(const Model& model, TraceOp op, Size bytes) const noexcept;

  /// False if the model is in use. Otherwise it is asleep, and endEviction() must follow.
  bool beginEviction(ModelId id) noexcept;
  /// A model whose eviction did not get as far as detaching it is awake again.
  void endEviction(ModelId id) noexcept;
  /// Whether pages are about to come free, which a restore should wait for.
  [[nodiscard]] bool evicting() const { return evictions_ > 0; }

  [[nodiscard]] const DropScratch& dropScratch() const { return dropScratch_; }
  void setDropScratch(DropScratch drop) { dropScratch_ = std::move(drop); }

  /// A copy is shown with its number only while that is needed to tell it from another model.
  [[nodiscard]] const std::string& shownName(ModelId id) const;
  [[nodiscard]] std::vector<ModelStats> stats() const;

 private:
  void noteChange() const noexcept;

  Ledger& ledger_;
  Quota& quota_;
  const PageStore& store_;
  const Notifier& notifier_;
  std::deque<Model> models_;
  std::uint32_t evictions_ = 0;
  DropScratch dropScratch_;
};

}  // namespace vrampool
