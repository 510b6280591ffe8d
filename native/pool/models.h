// A pool's models: their accounts and their memory. When they sleep is decided in native/admission.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pool/pool.h"

namespace vrampool {

constexpr std::size_t kMaxModels = 1024;

struct ModelOutlook {
  Size heldBytes = 0;     ///< What the pool would gain if the model left the device.
  Size missingBytes = 0;  ///< What it would take to wake it.
  Size residentBytes = 0;
  Size undrawnBytes = 0;  ///< By a load or a wake.
  Size limitBytes = 0;
  Size learned = 0;
  Size learnedResident = 0;
  std::uint32_t holds = 0;  ///< Leases, or a load or a wake.
  bool asleep = false;      ///< Wholly or in part.
  bool hasState = false;    ///< Resident buffers that no load would make again.
  bool canSleep = true;
  bool holderWaits = false;  ///< Only in an Outlook.
};

/// Where room could come from.
struct Outlook {
  Size limit = 0;
  /// What could be had now. Negative if more is promised than there is.
  std::int64_t supply = 0;
  Size used = 0;        ///< What the pool must hold for its buffers and its promises.
  Size committed = 0;   ///< What it holds.
  Size obtainable = 0;  ///< What the device would let it hold.
  Size stranded = 0;    ///< Free too, but in pages that buffers keep.
  Size holes = 0;  ///< Free in segments, so of use to this pool alone while a buffer keeps them.
  /// What comes back as the work ends that is not waiting itself.
  Size running = 0;
  /// No work runs, and all that is in use is a loaded model's.
  bool onlyModels = false;
  std::vector<ModelOutlook> models;  ///< By id.
};

/// Thread-safe, as the pool is. For one model, the calls that change it must come one at a time.
class Models {
 public:
  explicit Models(Pool& pool) : pool_(*pool.state_), face_(pool) {}

  /// Throws Error(InvalidArgument) for a name that is taken. A limit of 0 is none.
  ModelId define(const std::string& name, Size limit, bool pinned, const std::string& copyOf = {});
  /// Closed frees the name. Buffers that are left stay the model's until they are freed.
  void setState(ModelId model, ModelState state) noexcept;
  /// Lets another model have a closed one's id.
  void forget(ModelId model) noexcept;
  /// For budgets that can no longer be had.
  void unlearn(ModelId model);
  [[nodiscard]] ModelState state(ModelId model) const;
  /// As the statistics show it.
  [[nodiscard]] std::string name(ModelId model) const;

  [[nodiscard]] ModelOutlook outlookOf(ModelId model) const;
  /// `waiting` has the budgets within which a request waits. A group leaves the pool `ceiling`.
  [[nodiscard]] Outlook outlook(const std::vector<BudgetId>& waiting,
                                Size ceiling = kMaxLimit) const;

  // These wait for the device. Nothing may hold the model but, for wake(), its own budget.
  /// If it throws, no byte is lost: the model is untouched, or else asleep with each page either on
  /// the device or saved. The pages go to the store.
  void sleep(ModelId model);
  /// Takes pages as sleeps give them up. False, or an exception, leaves the model asleep.
  bool wake(ModelId model, BudgetId budget);
  /// Gives back what no arena has, above the reserve, and whatever is idle above the limit. True if
  /// the pool is then within that.
  bool releaseSurplus();
  /// After an unload: gives up the free pages, and the saved bytes if nobody will need them.
  void clear(ModelId model);

  /// `drop` frees a model's scratch at the end of each sleep. It runs without the lock.
  void dropScratchWith(void (*drop)(const Pool&, ModelId));

  /// Comes before sleep(), and makes wakes wait for its pages.
  void announceSleep(ModelId model) noexcept;

 private:
  PoolState& pool_;
  Pool& face_;
};

}  // namespace vrampool
