#include "alloc/heap/bins.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace vrampool {

TEST(Bins, AlwaysGiveTheSmallestThenLowestBlockThatFits) {
  std::mt19937_64 random(1);
  std::vector<Block> blocks(500);
  std::set<std::tuple<Size, Address, Block*>> expected;
  Bins bins;
  const auto anySize = [&] {
    // Half of the sizes crowd into one bin.
    const Size units =
        random() % 2 == 0 ? 65536 + random() % 8 : 1 + (random() >> (27 + random() % 37));
    return units * kAlignment;
  };
  for (int step = 0; step < 20000; step++) {
    const std::size_t position = random() % blocks.size();
    Block& block = blocks[position];
    if (expected.erase({block.size, block.address, &block}) == 1) {
      bins.remove(&block);
    } else {
      block.size = anySize();
      block.address = position * kGiB;
      bins.insert(&block);
      expected.emplace(block.size, block.address, &block);
    }
    const Size wanted = anySize();
    const auto best = expected.lower_bound({wanted, 0, nullptr});
    ASSERT_EQ(bins.bestFit(wanted), best == expected.end() ? nullptr : std::get<Block*>(*best));
  }
  EXPECT_TRUE(bins.consistent());
}

}  // namespace vrampool
