// What a model's earlier leases say about its next one.
#pragma once

#include <algorithm>
#include <cmath>

#include "scheduler/request.h"

namespace vrampool::scheduler {

/// The largest peak of the last 9 to 16 leases.
struct RecentPeaks {
  static constexpr int kBatch = 8;

  void add(Bytes peak) {
    if (count == kBatch) *this = {latest, 0, 0};
    latest = std::max(latest, peak);
    count++;
  }
  [[nodiscard]] bool known() const { return count > 0; }
  [[nodiscard]] Bytes largest() const { return std::max(earlier, latest); }

  Bytes earlier = 0;
  Bytes latest = 0;
  int count = 0;  ///< Of the leases in `latest`.
};

/// When a model was last asked for, and a running mean of the ticks between its uses.
struct History {
  void add(std::uint64_t tick) {
    const auto ticks = static_cast<double>(tick - last);
    if (last != 0 && tick != last) gap = gap == 0 ? ticks : gap + (ticks - gap) / 4;
    last = tick;
  }
  [[nodiscard]] std::uint32_t usualGap() const {
    return static_cast<std::uint32_t>(std::min(std::round(gap), 1e9));
  }

  std::uint64_t last = 0;
  double gap = 0;
};

}  // namespace vrampool::scheduler
