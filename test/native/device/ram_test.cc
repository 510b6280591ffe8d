#include "device/host/ram.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace vrampool::test {
namespace {

/// A machine with 16 GiB, of which 12 are available.
class HostRam : public testing::Test {
 protected:
  void SetUp() override {
    put("proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 1 kB\nMemAvailable: 12582912 kB\n");
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  void put(const std::string& name, const std::string& text) const {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  void put(const std::string& name, Size number) const { put(name, std::to_string(number) + "\n"); }

  void mountUnified(const std::string& group) const {
    put("proc/self/cgroup", "0::" + group + "\n");
    put("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  [[nodiscard]] std::pair<Size, Size> totalAndAvailableMib() const {
    const host::Ram ram(root);
    return {ram.total() / kMiB, ram.available() / kMiB};
  }
  static std::pair<Size, Size> mib(Size total, Size available) { return {total, available}; }

  std::filesystem::path root = testing::TempDir() + "vrampool-ram-" + std::to_string(getpid());
};

TEST_F(HostRam, IsTheMachinesWithoutALimit) {
  EXPECT_EQ(totalAndAvailableMib(), mib(16384, 12288));
  mountUnified("/app");
  put("cg/app/memory.max", "max\n");
  EXPECT_EQ(totalAndAvailableMib(), mib(16384, 12288));
}

TEST_F(HostRam, FollowsAVersionTwoLimitAndCountsFileCacheAsAvailable) {
  mountUnified("/");
  put("cg/memory.max", kGiB);
  put("cg/memory.current", 600 * kMiB);
  put("cg/memory.stat", "file 9\ninactive_file 104857600\nactive_file 209715200\n");
  EXPECT_EQ(totalAndAvailableMib(), mib(1024, 724));
}

TEST_F(HostRam, HeedsEveryAncestor) {
  mountUnified("/pod/app");
  put("cg/pod/app/memory.max", kGiB);
  put("cg/pod/memory.max", 2 * kGiB);
  put("cg/pod/memory.current", 1900 * kMiB);
  EXPECT_EQ(totalAndAvailableMib(), mib(1024, 148));
  put("cg/pod/memory.current", 3 * kGiB);
  EXPECT_EQ(totalAndAvailableMib(), mib(1024, 0));
}

TEST_F(HostRam, FollowsAVersionOneGroupMountedAsTheTop) {
  put("proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/docker/abc\n0::/\n");
  put("proc/self/mountinfo",
      "31 22 0:27 /other /cpu rw - cgroup cgroup rw,cpu\n"
      "32 22 0:28 /docker/abc /mem rw - cgroup cgroup rw,blkio,memory\n");
  put("mem/memory.limit_in_bytes", 512 * kMiB);
  put("mem/memory.usage_in_bytes", 200 * kMiB);
  put("mem/memory.stat", "inactive_file 1\ntotal_inactive_file 104857600\n");
  EXPECT_EQ(totalAndAvailableMib(), mib(512, 412));
  put("mem/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(totalAndAvailableMib(), mib(16384, 12288));
}

TEST_F(HostRam, StaysWithinTheMachineWhateverTheFilesHold) {
  const std::vector<std::string> words{
      "0::", "/", "/..", " - ", "cgroup2",          "cgroup", "memory",      " ",
      "\n",  ":", "-1",  "max", "1 1 0:1 / /cg rw", "4096",   "active_file "};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    mountUnified("/");
    for (const char* name : {"proc/self/cgroup", "proc/self/mountinfo", "cg/memory.max",
                             "cg/memory.current", "cg/memory.stat"}) {
      std::string text;
      for (auto n = random() % 12; n != 0; --n) text += words[random() % words.size()];
      if (random() % 2 == 0) put(name, text);
    }
    const host::Ram ram(root);
    ASSERT_LE(ram.total(), 16 * kGiB);
    ASSERT_LE(ram.available(), ram.total());
  }
}

}  // namespace
}  // namespace vrampool::test
