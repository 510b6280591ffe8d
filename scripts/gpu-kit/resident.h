// A model of a few buffers, which is put to sleep and woken as the queue would do it.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "pool/models.h"

namespace vrampool::test {

inline PoolConfig sleepingConfig(Size limit, bool inFile) {
  PoolConfig config;
  config.limit = limit;
  config.layout = Layout::Pages;
  config.sleepLimit = inFile ? 0 : limit;
  if (const char* folder = std::getenv("TMPDIR")) config.sleepDir = folder;
  return config;
}

class Resident {
 public:
  Resident(Pool& pool, const std::vector<Size>& sizes, StreamId stream = kDefaultStream)
      : models_(pool), id_(models_.define("model", 0, false)) {
    const BudgetId budget =
        pool.tryOpenBudget({0, kNoTag, kNoOwner, kNoBudget, BudgetKind::Load, id_});
    for (const Size bytes : sizes) {
      addresses.push_back(pool.alloc({bytes, stream, kNoTag, kNoOwner, budget}).address);
    }
    pool.releaseBudget(budget);
    models_.setState(id_, ModelState::Awake);
  }

  void sleep() {
    if (!models_.beginEviction(id_)) throw std::runtime_error("The model is in use.");
    models_.evict(id_, kMaxLimit, Destination::Store);
  }

  void wake() {
    if (!models_.restore(id_)) throw std::runtime_error("The model found no room to wake in.");
  }

  std::vector<Address> addresses;

 private:
  Models models_;
  ModelId id_;
};

}  // namespace vrampool::test
