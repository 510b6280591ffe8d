// Runs mixed operations for a long time, and fails if anything grows or is left behind.
// Usage: vrampool_soak [OPERATIONS]
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <string>

#include "device/cuda_device.h"
#include "driver/standin.h"
#include "model/model.h"

namespace vrampool::test {
namespace {

constexpr std::uint64_t kDefaultOperations = 100'000'000;
constexpr int kRounds = 20;
constexpr std::uint64_t kStepsPerSample = 1000;

/// The highest value seen of each of these.
constexpr std::array<const char*, 6> kNames{"host KiB", "handles", "mappings",
                                            "ranges",   "events",  "streams"};
using Usage = std::array<std::uint64_t, kNames.size()>;

Usage sample() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  const standin::Counts counts = standin::counts();
  return {pages * sysconf(_SC_PAGESIZE) / kKiB,
          counts.handles,
          counts.mappings,
          counts.reservations,
          counts.events,
          counts.streams};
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

bool soak(std::uint64_t operations) {
  PoolConfig config;
  config.limit = 256 * kMiB;
  Pool pool(openCudaDevice(0), config);
  Model model(pool, seeded(1), {false, false});
  std::array<Usage, 2> halves{};
  print("operations", kNames);
  for (std::uint64_t round = 1, done = 0; round <= kRounds; round++) {
    Usage highest{};
    for (; done < operations * round / kRounds; done++) {
      model.step();
      if (done % kStepsPerSample == 0) raise(highest, sample());
    }
    model.audit();
    raise(halves.at(round > kRounds / 2 ? 1 : 0), highest);
    print(std::to_string(done), highest);
  }
  model.finish();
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
  try {
    return vrampool::test::soak(std::stoull(count)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "FAILED: " << error.what() << "\n";
    return 1;
  }
}
