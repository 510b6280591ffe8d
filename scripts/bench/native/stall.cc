#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

#include "native/measurements.h"
#include "native/rig.h"
#include "pool/pool.h"

namespace bench {
namespace {

using vrampool::kGiB;
using vrampool::kMiB;
using vrampool::Pool;

constexpr std::uint64_t kCapacity = 80 * kGiB;
constexpr std::uint64_t kGrowth = 8 * kGiB;
constexpr std::uint64_t kTrimmed = 40 * kGiB;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// A thread that allocates and frees one hole. Live buffers lie on both sides of it, so no trim or
/// stitch can take it.
class Hitter {
 public:
  explicit Hitter(Pool& pool) {
    pool.alloc({kBytes});
    const vrampool::Allocation hole = pool.alloc({kBytes});
    pool.alloc({kBytes});
    pool.free(hole.handle);
    thread_ = std::async(std::launch::async, [this, &pool, hole] { run(pool, hole.address); });
  }
  Hitter(const Hitter&) = delete;
  Hitter& operator=(const Hitter&) = delete;
  ~Hitter() { over_ = true; }

  /// The mean nanoseconds of an allocation and its free, while `work` runs on the calling thread.
  double timeDuring(const std::function<void()>& work) const {
    const Stopwatch watch;
    const std::uint64_t before = hits_;
    work();
    return watch.ns() / static_cast<double>(hits_ - before + 1);  // One is always under way.
  }

  /// Throws if the thread ever missed.
  void stop() {
    over_ = true;
    thread_.get();
  }

 private:
  static constexpr std::uint64_t kBytes = std::uint64_t{64} << 10;

  void run(Pool& pool, vrampool::Address hole) {
    for (std::uint64_t hits = 1; !over_; ++hits) {
      const vrampool::Allocation buffer = pool.alloc({kBytes});
      require(buffer.address == hole, "an allocation was not served from its cached hole");
      pool.free(buffer.handle);
      hits_.store(hits, std::memory_order_relaxed);
    }
  }

  std::atomic<bool> over_{false};
  std::atomic<std::uint64_t> hits_{0};
  std::future<void> thread_;
};

/// Each of these prepares the pool, and gives the slow call.
using SlowCall = std::function<void()>;

SlowCall growByAlloc(Pool& pool) {
  return [&pool] { pool.alloc({kGrowth}); };
}

SlowCall growByReserve(Pool& pool) {
  return [&pool] { pool.reserve(kGrowth); };
}

SlowCall stitch(Pool& pool) {
  std::vector<vrampool::Handle> buffers;
  while (const auto buffer = pool.tryAlloc({256 * kMiB})) buffers.push_back(buffer.handle);
  for (std::size_t i = 0; i < buffers.size(); i += 2) pool.free(buffers[i]);
  return [&pool] {
    pool.alloc({kGrowth});
    require(pool.stats().stitches > 0, "the pool did not stitch");
  };
}

SlowCall trim(Pool& pool) {
  pool.free(pool.alloc({kTrimmed}).handle);
  return [&pool] { require(pool.trim() > kTrimmed - kGiB, "the trim left idle memory"); };
}

}  // namespace

Figures measureStall(const Job& job) {
  const std::map<std::string, SlowCall (*)(Pool&)> cases{
      {"alloc", growByAlloc}, {"reserve", growByReserve}, {"stitch", stitch}, {"trim", trim}};
  require(cases.count(job.variety) != 0, "--case must be alloc, reserve, stitch or trim");
  Rig rig(job.allocator, kCapacity, 1);
  Pool& pool = poolOf(rig.allocator());
  Hitter hitter(pool);
  const SlowCall call = cases.at(job.variety)(pool);
  rig.gpu().sleepInCalls(true);

  const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  pause();  // The thread warms up.
  Figures figures{{"aloneNs", hitter.timeDuring(pause)}};
  const std::uint64_t modelledBefore = rig.gpu().usage().nanoseconds;
  const Stopwatch watch;
  figures["duringNs"] = hitter.timeDuring(call);
  figures["callNs"] = watch.ns();
  figures.emplace("modelledNs", rig.gpu().usage().nanoseconds - modelledBefore);

  hitter.stop();
  rig.gpu().sleepInCalls(false);
  return figures;
}

}  // namespace bench
