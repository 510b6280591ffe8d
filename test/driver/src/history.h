// Finds accesses to the same bytes that nothing orders, whether or not the data came out right.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "driver/src/scheduler.h"

namespace standin {

struct Access {
  StreamId stream = 0;
  Tick tick = 0;
  Size begin = 0;
  Size end = 0;
  bool write = false;
  const char* call = "";
};

/// The accesses to one physical allocation that the host has not yet seen complete.
class History {
 public:
  /// Gives an earlier access that races with this one, which is ordered after `clock`.
  std::optional<Access> add(const Access& access, const Clock& clock, const Scheduler& scheduler) {
    std::optional<Access> rival;
    const auto obsolete = [&](const Access& earlier) {
      if (scheduler.isObserved(earlier.stream, earlier.tick)) return true;
      if (earlier.end <= access.begin || access.end <= earlier.begin) return false;
      const auto known = clock.find(earlier.stream);
      if (known == clock.end() || known->second < earlier.tick) {
        if (access.write || earlier.write) rival = earlier;
        return false;
      }
      // Whatever would race with the earlier access now races with this one.
      return access.begin <= earlier.begin && earlier.end <= access.end &&
             (access.write || !earlier.write);
    };
    accesses_.erase(std::remove_if(accesses_.begin(), accesses_.end(), obsolete), accesses_.end());
    accesses_.push_back(access);
    return rival;
  }

 private:
  std::vector<Access> accesses_;
};

}  // namespace standin
