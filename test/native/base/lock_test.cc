#include "base/lock.h"

#include <gtest/gtest.h>

#include <vector>

namespace vrampool {
namespace {

TEST(Lock, ExcludesOthersAndKnowsItsOwnerUnderContention) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 100;
  Lock lock;
  int count = 0;
  const auto work = [&] {
    for (int round = 0; round < kRounds; round++) {
      EXPECT_FALSE(lock.heldByThisThread());
      const Guard guard(lock);
      const int before = count;
      std::this_thread::yield();
      EXPECT_TRUE(lock.heldByThisThread());
      count = before + 1;
    }
  };
  std::vector<std::thread> threads(kThreads);
  {
    const Guard guard(lock);
    for (std::thread& thread : threads) thread = std::thread(work);
    std::thread([&] { EXPECT_FALSE(lock.heldByThisThread()); }).join();
    EXPECT_TRUE(lock.heldByThisThread());
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, kThreads * kRounds);
}

}  // namespace
}  // namespace vrampool
