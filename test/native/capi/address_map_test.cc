#include "capi/address_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace vrampool {
namespace {

constexpr Address kBase = 0x7f0000000000;

TEST(AddressMap, AgreesWithAModelWhileGrowingAndShrinking) {
  for (const Size stride : {kAlignment, 2 * kMiB, kGiB}) {
    std::mt19937_64 random(stride);
    AddressMap map;
    std::map<Address, std::uint32_t> model;
    for (std::uint32_t step = 1; step <= 60000; ++step) {
      const Address address = kBase + random() % 5000 * stride;
      const auto known = model.find(address);
      const bool filling = step / 20000 != 1;
      ASSERT_EQ(map.find(address).has_value(), known != model.end());
      if (known == model.end()) {
        ASSERT_FALSE(map.take(address));
        if (!filling) continue;
        map.insert(address, {step, 7});
        model.emplace(address, step);
      } else if (!filling || random() % 3 == 0) {
        ASSERT_EQ(map.take(address)->index, known->second);
        model.erase(known);
      }
      ASSERT_EQ(map.size(), model.size());
    }
  }
}

TEST(AddressMap, NeverFindsNull) {
  AddressMap map;
  map.insert(kBase, {1, 1});
  EXPECT_FALSE(map.find(0));
  EXPECT_FALSE(map.take(0));
  EXPECT_EQ(map.size(), 1U);
}

TEST(AddressMap, StaysCompactAndGivesItsMemoryBack) {
  AddressMap map;
  const std::size_t empty = map.capacity();
  constexpr std::uint32_t kCount = 100000;
  for (std::uint32_t i = 1; i <= kCount; ++i) map.insert(kBase + i * kAlignment, {i, 0});
  EXPECT_LT(map.capacity(), 3 * kCount);
  for (std::uint32_t i = 1; i <= kCount; ++i) ASSERT_EQ(map.take(kBase + i * kAlignment)->index, i);
  EXPECT_EQ(map.capacity(), empty);
}

}  // namespace
}  // namespace vrampool
