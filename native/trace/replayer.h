// Plays the rows of a trace on a pool. The loop is native so that its time is the allocator's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <unordered_map>
#include <vector>

#include "pool/pool.h"
#include "trace/replayed_models.h"

namespace vrampool::trace {

/// The memory of a Batch in lib/tools/trace/batch.ts.
struct TraceBatch {
  static constexpr std::size_t kRows = 16384;

  std::array<double, kRows> bytes;
  std::array<std::uint32_t, kRows> buffer;
  std::array<std::uint32_t, kRows> line;
  std::array<std::uint16_t, kRows> stream;
  std::array<std::uint16_t, kRows> tag;
  std::array<TraceOp, kRows> op;
};

/// The ranges of the numbers in a trace's rows, and how to take those about models.
struct TraceShape {
  std::size_t buffers = 0;
  std::size_t streams = 0;
  std::vector<std::string> tags;
  std::vector<ReplayedModel> models;
  bool evicts = true;      ///< Idle models give way.
  bool asRecorded = true;  ///< The recorded sleeps and changes of the limit are repeated.
};

class Replayer {
 public:
  struct Stop {
    std::size_t row = 0;
    std::exception_ptr outOfMemory;
  };

  Replayer(Pool& pool, const TraceShape& shape);

  /// Plays from `row` until `end`, a refusal's row, or a row that runs out of memory.
  Stop play(const TraceBatch& batch, std::size_t row, std::size_t end);
  /// Frees what the rows left live, ends their budgets and unloads their models.
  void freeAll();
  ReplayedModels& models() { return models_; }

  /// This thread's CPU time inside play().
  [[nodiscard]] std::uint64_t nanoseconds() const { return nanoseconds_; }

 private:
  [[nodiscard]] Request requestOf(const TraceBatch& batch, std::size_t row) const;
  /// Plays a row that may move models.
  void happen(const TraceBatch& batch, std::size_t row);
  BudgetId open(const BudgetRequest& request);
  void setLimit(Size bytes);

  Pool& pool_;
  std::vector<Handle> handles_;
  std::vector<StreamId> streams_{kDefaultStream};
  std::vector<TagId> tags_;
  ReplayedModels models_;
  const bool asRecorded_;
  std::unordered_map<std::uint32_t, BudgetId> budgets_;
  BudgetId current_ = kNoBudget;
  std::uint64_t rows_ = 0;
  std::uint64_t nanoseconds_ = 0;
};

}  // namespace vrampool::trace
