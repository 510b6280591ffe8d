// Runs mixed operations for a long time, and fails if anything grows or is left behind.
// Usage: vrampool_soak [OPERATIONS]
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <string>

#include "device/cuda_device.h"
#include "driver/standin.h"
#include "model/client.h"

namespace vrampool::test {
namespace {

constexpr std::uint64_t kDefaultOperations = 100'000'000;
constexpr int kRounds = 20;
constexpr std::uint64_t kStepsPerSample = 1000;
constexpr std::uint64_t kStepsPerModelStep = 50;
constexpr std::uint64_t kStepsPerClients = 200'000;
constexpr int kClients = 4;
constexpr int kClientSteps = 150;

/// The highest value seen of each of these.
constexpr std::array<const char*, 8> kNames{"host KiB", "handles", "mappings", "ranges",
                                            "events",   "streams", "pinned",   "files"};
using Usage = std::array<std::uint64_t, kNames.size()>;

Usage sample() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  const standin::Counts counts = standin::counts();
  // Pinned memory holds the models that happen to sleep, and has its own count.
  return {excess(pages * sysconf(_SC_PAGESIZE), counts.pinnedBytes) / kKiB,
          counts.handles,
          counts.mappings,
          counts.reservations,
          counts.events,
          counts.streams,
          counts.pinned,
          static_cast<std::uint64_t>(
              std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}))};
}

void raise(Usage& highest, const Usage& now) {
  for (std::size_t i = 0; i < now.size(); i++) highest.at(i) = std::max(highest.at(i), now.at(i));
}

template <class Row>
void print(const std::string& label, const Row& row) {
  std::cout << std::setw(12) << label;
  for (const auto& cell : row) std::cout << std::setw(10) << cell;
  std::cout << std::endl;
}

/// Flat means that the second half needs at most a quarter more than the first, and a few besides.
bool flat(const Usage& firstHalf, const Usage& secondHalf) {
  bool good = true;
  for (std::size_t i = 0; i < firstHalf.size(); i++) {
    if (secondHalf.at(i) <= firstHalf.at(i) + firstHalf.at(i) / 4 + 8) continue;
    std::cout << "FAILED: " << kNames.at(i) << " grew\n";
    good = false;
  }
  return good;
}

/// Threads whose models take turns. Every other one dies in the middle of its work.
void runClients(Pool& pool, AdmissionQueue& queue, std::uint64_t turn) {
  std::vector<std::future<void>> threads;
  for (OwnerId owner = 2; owner < 2 + kClients; owner++) {
    threads.push_back(std::async(std::launch::async, [&, owner] {
      Client client(pool, queue, owner, seeded(turn * kClients + owner), pool.config().limit / 6,
                    owner == 2);
      for (int step = 0; step < kClientSteps; step++) client.step();
      client.audit();
      if ((turn + owner) % 2 == 0) client.finish();
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  const std::string left = leftovers(pool, queue);
  if (!left.empty()) throw std::logic_error("The clients have left " + left);
}

PoolConfig configOf(Size limit) {
  PoolConfig config;
  config.limit = limit;
  config.sleepLimit = limit / 2;
  config.sleepDir = std::filesystem::temp_directory_path();
  return config;
}

bool soak(std::uint64_t operations) {
  Pool pool(openCudaDevice(0), configOf(256 * kMiB));
  Model model(pool, seeded(1), {false, false});
  // Sleeps copy their bytes, so models have a small pool and a share of the operations.
  Pool small(openCudaDevice(0), configOf(32 * kMiB));
  Pool queued(openCudaDevice(0), configOf(32 * kMiB));
  Model withModels(small, seeded(2), {false, false, 1, 0, true});
  AdmissionQueue queue(queued);
  std::array<Usage, 2> halves{};
  print("operations", kNames);
  for (std::uint64_t round = 1, done = 0; round <= kRounds; round++) {
    Usage highest{};
    for (; done < operations * round / kRounds; done++) {
      model.step();
      if (done % kStepsPerModelStep == 0) withModels.step();
      if (done % kStepsPerClients == 0) runClients(queued, queue, done / kStepsPerClients);
      if (done % kStepsPerSample == 0) raise(highest, sample());
    }
    model.audit();
    withModels.audit();
    raise(halves.at(round > kRounds / 2 ? 1 : 0), highest);
    print(std::to_string(done), highest);
  }
  model.finish();
  withModels.finish();
  small.close();
  queued.close();
  pool.close();

  const bool clean = standin::leaks().empty() && standin::misuse().empty();
  std::cout << (clean ? "Everything was returned after close()." : "FAILED: " + standin::report())
            << "\n";
  return flat(halves[0], halves[1]) && clean;
}

}  // namespace
}  // namespace vrampool::test

int main(int argc, char** argv) {
  const std::string count = argc > 1 ? argv[1] : std::to_string(vrampool::test::kDefaultOperations);
  if (count.empty() || count.size() > 15 || count.find_first_not_of("0123456789") != count.npos) {
    std::cerr << "The number of operations must be a whole number, not '" << count << "'.\n";
    return 2;
  }
  // Or else each thread's heap keeps the largest block that a sleep has had there.
  mallopt(M_MMAP_THRESHOLD, 128 * 1024);
  try {
    return vrampool::test::soak(std::stoull(count)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "FAILED: " << error.what() << "\n";
    return 1;
  }
}
