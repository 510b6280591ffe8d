#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "native/isolate.h"
#include "native/measurements.h"
#include "native/rig.h"

namespace bench {
namespace {

constexpr int kWarmUpPasses = 2;

double quantile(std::vector<double>& values, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size()));
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

std::vector<double> timeEachCall(const Job& job) {
  Rig rig(job.allocator, job.capacity, job.workload.streams);
  const std::vector<Op>& ops = job.workload.ops;
  std::vector<Buffer> buffers(job.workload.slots);
  std::vector<double> times(ops.size());
  for (std::uint64_t pass = 1; pass < job.pass; ++pass) rig.play(ops, buffers);
  for (std::size_t i = 0; i < ops.size(); ++i) {
    const Stopwatch call;
    rig.apply(ops[i], buffers);
    times[i] = call.ns();
  }
  return times;
}

}  // namespace

Figures measureSpeed(const Job& job) {
  constexpr double kLeastMs = 25;
  Rig rig(job.allocator, job.capacity, job.workload.streams);
  const std::vector<Op>& ops = job.workload.ops;
  std::vector<Buffer> buffers(job.workload.slots);
  for (int pass = 0; pass < kWarmUpPasses; ++pass) rig.play(ops, buffers);
  std::vector<double> times;
  for (const Stopwatch total; times.empty() || total.ms() < kLeastMs;) {
    const Stopwatch pass;
    rig.play(ops, buffers);
    times.push_back(pass.ns() / static_cast<double>(ops.size()));
  }
  return {{"nsPerOp", quantile(times, 0.5)}};
}

Figures measureLatency(const Job& job) {
  // A replay makes the same calls each time. What the allocator causes recurs at the same call,
  // and an interrupt does not, so each call counts with its least time.
  constexpr int kReplays = 3;
  std::vector<double> least;
  for (int replay = 0; replay < kReplays; ++replay) {
    const std::vector<double> times = isolated([&] { return timeEachCall(job); });
    if (times.empty()) throw Exhausted();
    if (least.empty()) least = times;
    for (std::size_t i = 0; i < times.size(); ++i) least[i] = std::min(least[i], times[i]);
  }
  return {{"totalNs", std::accumulate(least.begin(), least.end(), 0.0)},
          {"medianNs", quantile(least, 0.5)},
          {"p999Ns", quantile(least, 0.999)},
          {"slowestNs", *std::max_element(least.begin(), least.end())}};
}

Figures measureThreads(const Job& job) {
  constexpr double kTimedMs = 60;
  constexpr std::size_t kOpsPerCheck = 256;
  enum class Phase : std::uint8_t { Warming, Timed, Over };
  Rig rig(job.allocator, job.capacity, job.workload.streams);
  const std::vector<Op>& ops = job.workload.ops;
  std::atomic<Phase> phase{Phase::Warming};

  // A thread keeps going once warm, so that both contend for all of the timed phase.
  const auto work = [&](std::promise<void> warm) {
    const Gpu::Current current(rig.gpu());
    std::vector<Buffer> buffers(job.workload.slots);
    for (int pass = 0; pass < kWarmUpPasses; ++pass) rig.play(ops, buffers);
    warm.set_value();
    double counted = 0;
    for (std::size_t next = 0; phase != Phase::Over;) {
      const std::size_t end = std::min(next + kOpsPerCheck, ops.size());
      for (std::size_t i = next; i < end; ++i) rig.apply(ops[i], buffers);
      if (phase == Phase::Timed) counted += static_cast<double>(end - next);
      next = end % ops.size();
    }
    return counted;
  };
  std::vector<std::future<double>> threads;
  std::vector<std::future<void>> warm;
  for (int i = 0; i < 2; ++i) {
    std::promise<void> promise;
    warm.push_back(promise.get_future());
    threads.push_back(std::async(std::launch::async, work, std::move(promise)));
  }
  for (const auto& each : warm) each.wait();
  const Stopwatch timed;
  phase = Phase::Timed;
  threads[0].wait_for(std::chrono::duration<double, std::milli>(kTimedMs));
  phase = Phase::Over;
  const double seconds = timed.ms() / 1000;
  return {{"opsPerSecond", (threads[0].get() + threads[1].get()) / seconds}};
}

}  // namespace bench
