// What a pool's statistics should say, worked out from the calls that were made on it.
#pragma once

#include <atomic>
#include <map>

#include "model/budgets.h"

namespace vrampool::test {

/// A buffer as the figures count it.
struct Charge {
  Size bytes = 0;
  TagId tag = kNoTag;
  ModelId model = kNoModel;
  bool resident = false;
  Size saved = 0;  ///< The allocated bytes that its model has taken off the device.
};

class Accounts : private Listener {
 public:
  Accounts(Pool& pool, const Budgets& budgets);
  Accounts(const Accounts&) = delete;
  Accounts& operator=(const Accounts&) = delete;
  ~Accounts() override { pool_.removeListener(this); }

  void add(const Charge& buffer) { count(buffer, 1); }
  void remove(const Charge& buffer) { count(buffer, ~Size{0}); }

  // These make the call too.
  void reserve(Size bytes);
  void resetPeaks();
  void setLimit(Size bytes);
  void setTagLimit(TagId tag, Size bytes);
  ModelId define(const std::string& name, Size limit);
  void setState(ModelId model, ModelState state);

  [[nodiscard]] const ModelStats& model(ModelId id) const { return models_.at(id); }
  /// Whether either has a limit of its own.
  [[nodiscard]] bool limits(TagId tag, ModelId id) {
    return tags_[tag].limitBytes > 0 || (id != kNoModel && model(id).limitBytes > 0);
  }

  /// Checks every figure but largestAllocatableBytes, which only a request can prove.
  void audit();
  /// The part of that which holds beside other users of the pool.
  void auditModels(const Stats& stats) const;

  std::uint64_t refusals = 0;

 private:
  void count(const Charge& buffer, Size sign);
  void onGrow(Size bytes, Size reservedBytes) noexcept override;
  void auditAgainstMap(const Stats& stats) const;
  void auditAgainstDriver(const Stats& stats) const;

  Pool& pool_;
  const Budgets& budgets_;
  Stats expected_;
  std::map<TagId, TagStats> tags_;
  std::map<ModelId, ModelStats> models_;
  std::atomic<Size> peakReserved_{0};  ///< Any thread may grow the pool.
  std::uint64_t probeCalls_ = 0;
};

}  // namespace vrampool::test
