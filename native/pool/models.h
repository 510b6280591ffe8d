// A pool's models: their names, accounts and memory. When they move is for the scheduler to say.
#pragma once

#include <cstdint>
#include <string>

#include "alloc/physical/page_store.h"
#include "pool/pool.h"
#include "scheduler/snapshot.h"

namespace vrampool {

constexpr std::size_t kMaxModels = 1024;

/// The public face of the pool's ModelTable. It has no state of its own, and each method takes the
/// pool's lock. For one model, the calls that change it must come one at a time.
class Models {
 public:
  explicit Models(Pool& pool) : pool_(pool), core_(*pool.core_) {}

  /// Throws Error(InvalidArgument) for a name that is taken. A limit of 0 is none.
  ModelId define(const std::string& name, Size limit, bool pinned, const std::string& copyOf = {});
  /// Awake stands for loaded. Closed frees the name, and buffers that are left stay the model's
  /// until they are freed.
  void setState(ModelId model, ModelState state) noexcept;
  /// Lets another model have a closed one's id.
  void forget(ModelId model) noexcept;
  [[nodiscard]] ModelState state(ModelId model) const;
  /// As the statistics show it.
  [[nodiscard]] std::string name(ModelId model) const;
  [[nodiscard]] std::vector<ModelStats> stats() const;
  [[nodiscard]] Size savedBytes(ModelId model) const;

  [[nodiscard]] scheduler::Footprint footprint(ModelId model) const;
  /// Fills in the pool's part. Room that comes afterwards is announced.
  void snapshot(scheduler::Snapshot& snapshot) const;

  /// Comes before each evict(). From now on nobody may touch the model, and restores wait for its
  /// pages. False if a copy or an allocation is using it.
  [[nodiscard]] bool beginEviction(ModelId model) noexcept;
  /// For an eviction that will not take place after all.
  void cancelEviction(ModelId model) noexcept;

  // These wait for the device. If one throws, no byte is lost.
  /// Gives up at least `bytes`, or all that it has.
  void evict(ModelId model, Size bytes, Destination to, bool mayFence = true);
  /// Takes pages as evictions give them up. False, or an exception, leaves the model asleep.
  bool restore(ModelId model, Size atMost = kMaxLimit);
  /// After an unload: gives up the free pages, and the saved bytes if nobody will need them.
  void clear(ModelId model);
  /// Gives back what no arena has, above the reserve, and whatever is idle above the limit.
  void releaseSurplus();

  /// `drop` frees a model's scratch as an eviction begins. It runs without the lock.
  void dropScratchWith(void (*drop)(const Pool&, ModelId));

 private:
  Pool& pool_;
  PoolCore& core_;
};

}  // namespace vrampool
