#include "base/format.h"

#include <gtest/gtest.h>

namespace vrampool {

TEST(FormatSize, UsesBinaryUnitsAndDropsTrailingZeros) {
  EXPECT_EQ(formatSize(0), "0 B");
  EXPECT_EQ(formatSize(1023), "1023 B");
  EXPECT_EQ(formatSize(48 * kMiB), "48 MiB");
  EXPECT_EQ(formatSize(3 * kGiB / 2), "1.5 GiB");
  EXPECT_EQ(formatSize(1075 * kMiB), "1.05 GiB");
  EXPECT_EQ(formatSize(kGiB - 1), "1 GiB");
  EXPECT_EQ(formatSize(~Size{0}), "16 EiB");
}

TEST(Quote, KeepsAnyTextOnOneLine) {
  EXPECT_EQ(quote("a\"b\\c\n\x1b[0m"), R"("a\"b\\c\n\x1b[0m")");
}

}  // namespace vrampool
