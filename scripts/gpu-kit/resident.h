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
      : pool_(pool), models_(pool), id_(models_.define("model", 0, false)) {
    const BudgetId budget = open(BudgetKind::Load, 0);
    for (const Size bytes : sizes) {
      addresses.push_back(pool.alloc({bytes, stream, kNoTag, kNoOwner, budget}).address);
    }
    pool.releaseBudget(budget);
    models_.setState(id_, ModelState::Awake);
  }

  void sleep() {
    models_.announceSleep(id_);
    models_.sleep(id_);
  }

  void wake() {
    const BudgetId budget = open(BudgetKind::Wake, models_.outlookOf(id_).missingBytes);
    const bool awake = models_.wake(id_, budget);
    pool_.releaseBudget(budget);
    if (!awake) throw std::runtime_error("The model found no room to wake in.");
  }

  std::vector<Address> addresses;

 private:
  BudgetId open(BudgetKind kind, Size bytes) {
    return pool_.tryOpenBudget({bytes, kNoTag, kNoOwner, kNoBudget, kind, id_});
  }

  Pool& pool_;
  Models models_;
  ModelId id_;
};

}  // namespace vrampool::test
