#include "device/host_device.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>

#include "device/host/mapping_ledger.h"

namespace vrampool::test {
namespace {

constexpr Size kPage = host::kGranularity;

/// The bytes that the kernel has committed to each of the process's pool files.
std::vector<Size> memoryFiles() {
  std::vector<Size> sizes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    struct stat status {};
    if (read_symlink(entry, ignored).string().rfind("/memfd:vrampool", 0) == 0 &&
        stat(entry.path().c_str(), &status) == 0) {
      sizes.push_back(status.st_blocks * 512);
    }
  }
  return sizes;
}

std::int64_t kernelMappingsIn(Address begin, Address end) {
  std::ifstream maps("/proc/self/maps");
  std::int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    const Address start = std::stoull(line, nullptr, 16);
    if (start > begin && start < end) ++count;
  }
  return count + 1;
}

PageSupport probeUnder(int resource, rlim_t limit) {
  const auto device = openHostDevice();
  rlimit usual{};
  getrlimit(resource, &usual);
  const rlimit lowered{limit, usual.rlim_max};
  setrlimit(resource, &lowered);
  PageSupport support = device->probePages();
  setrlimit(resource, &usual);
  return support;
}

TEST(HostDevice, CommitsPagesWhenCreatedAndUsesOneDescriptor) {
  std::vector<Size> expected = memoryFiles();
  auto device = openHostDevice();
  std::array<PageHandle, 8> pages{};
  for (PageHandle& page : pages) page = device->createPage(kPage).value_or(0);
  expected.push_back(8 * kPage);
  const auto matches = [&] {
    const auto files = memoryFiles();
    return std::is_permutation(files.begin(), files.end(), expected.begin(), expected.end());
  };
  EXPECT_TRUE(matches());
  for (const PageHandle page : pages) device->releasePage(page, kPage);
  expected.back() = 0;
  EXPECT_TRUE(matches());
  device.reset();
  expected.pop_back();
  EXPECT_TRUE(matches());
}

TEST(HostDevice, HasOnlySegmentsUnderAFileSizeLimit) {
  EXPECT_NE(probeUnder(RLIMIT_FSIZE, kGiB).problem.find("ulimit -f"), std::string::npos);
}

TEST(HostDevice, AnswersNoneForMoreAddressesThanThereAre) {
  EXPECT_FALSE(openHostDevice()->reserveAddresses(Size{1} << 62));
}

TEST(HostDevice, CountsMappingsAsTheKernelDoes) {
  constexpr Size kSlots = 12;
  auto& allowance = host::processMappingAllowance();
  const std::int64_t full = allowance;
  const auto device = openHostDevice();
  const Address range = device->reserveAddresses(kSlots * kPage).value_or(0);
  std::array<PageHandle, 3> pages{};
  for (PageHandle& page : pages) page = device->createPage(kPage).value_or(0);
  std::array<bool, kSlots> mapped{};
  std::mt19937 random(1);
  for (int step = 0; step < 200; ++step) {
    const Size slot = random() % kSlots;
    if (mapped.at(slot)) {
      device->unmapPages(range + slot * kPage, 1, kPage);
    } else {
      ASSERT_TRUE(device->mapPages(range + slot * kPage, &pages.at(random() % 3), 1, kPage));
    }
    mapped.at(slot) = !mapped.at(slot);
    ASSERT_EQ(full - allowance, kernelMappingsIn(range, range + kSlots * kPage)) << step;
  }
  device->freeAddresses(range, kSlots * kPage);
  EXPECT_EQ(allowance, full);
}

TEST(MappingLedger, RefusesScatteredPagesPastTheAllowanceButTakesARun) {
  std::atomic<std::int64_t> allowance{3};
  host::MappingLedger ledger(allowance);
  ledger.addRange(kGiB, 8 * kPage);
  const std::array<PageHandle, 3> scattered{8 * kPage, 6 * kPage, 4 * kPage};
  const std::array<PageHandle, 3> run{4 * kPage, 5 * kPage, 6 * kPage};
  EXPECT_FALSE(ledger.map(kGiB, scattered.data(), 3, kPage));
  EXPECT_EQ(allowance, 2);
  EXPECT_TRUE(ledger.map(kGiB, run.data(), 3, kPage));
  EXPECT_EQ(allowance, 1);
}

}  // namespace
}  // namespace vrampool::test
