// A sequence of allocations and frees that leaves nothing live, so that it can be repeated.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace bench {

/// Also the record of a file that ops-file.js writes.
struct Op {
  std::uint64_t bytes = 0;
  std::uint32_t slot = 0;    ///< Where the buffer is kept while it is live.
  std::uint16_t stream = 0;  ///< Numbered from 0, the default stream.
  std::uint16_t isAlloc = 0;
};

struct Workload {
  std::vector<Op> ops;
  std::size_t slots = 0;
  std::size_t streams = 1;
  std::uint64_t peakLiveBytes = 0;
};

Workload readWorkload(const std::string& path);

/// 20,000 calls that replace 256 buffers of up to 16 MiB at random: about 500 MiB at the peak.
Workload generatedWorkload();

/// The same numbers in every run.
class Random {
 public:
  std::uint32_t below(std::uint64_t bound) { return static_cast<std::uint32_t>(engine_() % bound); }
  /// From 256 bytes up to `256 << doublings`, each doubling as likely as another.
  std::uint64_t size(unsigned doublings) {
    const std::uint64_t least = std::uint64_t{256} << below(doublings);
    return least + below(least);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace bench
