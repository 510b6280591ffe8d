#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "native/measurements.h"
#include "native/rig.h"

namespace bench {
namespace {

constexpr unsigned kDoublings = 8;  // Sizes from 256 bytes to 64 KiB.
constexpr std::uint32_t kWorkingSet = 256;

/// Anonymous memory only, so that code which is paged in does not count.
double residentBytes() {
  double size = 0;
  double resident = 0;
  double shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

class Crowd {
 public:
  Crowd(Rig& rig, std::size_t slots) : rig_(&rig), sizes_(slots), buffers_(slots) {}

  void fill(std::uint32_t first, std::uint32_t count) {
    for (std::uint32_t slot = first; slot < first + count; ++slot) {
      sizes_[slot] = random_.size(kDoublings);
      rig_->apply({sizes_[slot], slot, 0, 1}, buffers_);
    }
  }

  /// Replaces buffers picked from a range by ones of new sizes, and gives nanoseconds a call.
  double churn(std::uint32_t first, std::uint32_t count) {
    constexpr int kBatches = 60;
    constexpr double kMostMs = 1000;  // Some allocators walk every free block.
    std::vector<double> times;
    const Stopwatch total;
    for (int i = 0; i < kBatches && total.ms() < kMostMs; ++i) times.push_back(batch(first, count));
    // The median of the second half, the first being the warm-up.
    times.erase(times.begin(), times.begin() + static_cast<std::ptrdiff_t>(times.size() / 2));
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  }

 private:
  double batch(std::uint32_t first, std::uint32_t count) {
    constexpr std::size_t kOps = 10000;
    constexpr std::size_t kAhead = 16;
    std::vector<Op> ops;
    while (ops.size() < kOps) {
      const std::uint32_t slot = first + random_.below(count);
      ops.push_back({sizes_[slot], slot, 0, 0});
      sizes_[slot] = random_.size(kDoublings);
      ops.push_back({sizes_[slot], slot, 0, 1});
    }
    const Stopwatch watch;
    for (std::size_t i = 0; i < kOps; ++i) {
      // Keeps the benchmark's own cache misses out of the figure.
      __builtin_prefetch(&buffers_[ops[(i + kAhead) % kOps].slot]);
      rig_->apply(ops[i], buffers_);
    }
    return watch.ns() / kOps;
  }

  Rig* rig_;
  Random random_;
  std::vector<std::uint64_t> sizes_;
  std::vector<Buffer> buffers_;
};

}  // namespace

Figures measureScaling(const Job& job) {
  const auto live = static_cast<std::uint32_t>(job.live);
  Rig rig(job.allocator, job.capacity, 1);
  Crowd crowd(rig, job.live + kWorkingSet);
  const double before = residentBytes();
  crowd.fill(0, live);
  const double hostBytes = (residentBytes() - before) / live;
  crowd.fill(live, kWorkingSet);
  const double fixed = crowd.churn(live, kWorkingSet);
  const double random = crowd.churn(0, live);
  return {{"hostBytesPerBuffer", hostBytes}, {"fixedNsPerOp", fixed}, {"randomNsPerOp", random}};
}

}  // namespace bench
