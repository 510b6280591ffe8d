#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "native/config/settings_support.h"

namespace vrampool::settings_support {
namespace {

constexpr const char* kConf = "VRAMPOOL_ALLOC_CONF";

Settings conf(const std::string& text) { return fromVariables({{kConf, text}}); }

testing::AssertionResult confRefused(const std::string& text, Texts parts) {
  parts.emplace_back(kConf);
  return refuses([&] { conf(text); }, parts);
}

TEST(AllocConf, TakesAPyTorchValueAsItIs) {
  const Settings settings = conf(
      "max_split_size_mb:256,expandable_segments:False,per_process_memory_fraction:0.5,"
      "buckets_per_alloc:64");
  EXPECT_EQ(settings.maxSplitSize, 256 * kMiB);
  EXPECT_EQ(settings.layout, Layout::Segments);
  EXPECT_EQ(settings.limit->of(8 * kGiB), 4 * kGiB);
  EXPECT_EQ(settings.bucketsPerAlloc, 64U);
  EXPECT_EQ(settings.origins.at("limit"), "per_process_memory_fraction in VRAMPOOL_ALLOC_CONF");
}

TEST(AllocConf, TakesEqualsSignsSemicolonsSpacesAndQuotes) {
  for (const char* text : {"max_split_size_mb=128,expandable_segments=False",
                           "expandable_segments:False;max_split_size_mb:128",
                           " max_split_size_mb : 128 , expandable_segments : False\r",
                           "\"max_split_size_mb:128,expandable_segments:False\"",
                           "MAX_SPLIT_SIZE_MB:128,,expandable_segments:'False',"}) {
    EXPECT_EQ(conf(text).maxSplitSize, 128 * kMiB) << text;
    EXPECT_EQ(conf(text).layout, Layout::Segments) << text;
  }
  EXPECT_EQ(conf("expandable_segments:True;max_split_size_mb:128").origins.size(), 2U);
  EXPECT_EQ(conf("expandable_segments:True,").origins.size(), 1U);
  EXPECT_TRUE(conf("").origins.empty());
}

TEST(AllocConf, ExpandableSegmentsMayStillFallBack) {
  for (const std::string on : {"True", "true", "TRUE", "1"}) {
    EXPECT_EQ(conf("expandable_segments:False,expandable_segments:" + on).layout, Layout::Auto);
  }
  for (const std::string off : {"False", "false", "0"}) {
    EXPECT_EQ(conf("expandable_segments:" + off).layout, Layout::Segments);
  }
  EXPECT_TRUE(confRefused("expandable_segments:1True", {"\"1True\"", "True or False"}));
}

TEST(AllocConf, MaxSplitSizeIsInMiBUnlessItHasAUnit) {
  EXPECT_EQ(conf("max_split_size_mb=512").maxSplitSize, 512 * kMiB);
  EXPECT_EQ(conf("max_split_size_mb:16").maxSplitSize, 16 * kMiB);
  EXPECT_EQ(conf("max_split_size_mb:128mb").maxSplitSize, 128 * kMiB);
  EXPECT_EQ(conf("max_split_size_mb:32GB").maxSplitSize, 32 * kGiB);
  EXPECT_EQ(conf("max_split_size_mb:99999999999999999999").maxSplitSize, kMaxLimit);
  for (const std::string bad : {"0", "0mb", "-1", "<enter-size-here>", "nan", "12x"}) {
    EXPECT_TRUE(confRefused("max_split_size_mb:" + bad, {'"' + bad + '"', "a number"}));
  }
}

TEST(AllocConf, TheMemoryFractionIsAboveZeroAndAtMostOne) {
  EXPECT_EQ(conf("per_process_memory_fraction:1.0").limit->of(kGiB), kGiB);
  EXPECT_EQ(conf("per_process_memory_fraction:50%").limit->of(kGiB), kGiB / 2);
  for (const std::string bad : {"0", "90", "1.01", "-0.5", "8GiB"}) {
    EXPECT_TRUE(confRefused("per_process_memory_fraction:" + bad, {'"' + bad + '"', "0.9"}));
  }
}

TEST(AllocConf, SuggestsTheNearestKey) {
  EXPECT_TRUE(confRefused("expandeable_segments:True",
                          {"\"expandeable_segments\"", "mean expandable_segments:True?"}));
  EXPECT_TRUE(confRefused("max_split_size:50", {"mean max_split_size_mb:50?"}));
  EXPECT_TRUE(confRefused("max_split_mb:50", {"mean max_split_size_mb:50?"}));
  EXPECT_TRUE(confRefused("expandable_segments:True,max_memory_fraction=0.9",
                          {"\"max_memory_fraction\"", "mean per_process_memory_fraction:0.9?"}));
}

TEST(AllocConf, ShowsAValidExampleForAnythingElse) {
  for (const char* text :
       {R"(C:\tools\cuda)", "cudart", "expandable_segments", "max_split_size_mb:", ":",
        "roundup_power2_divisions:[256:1,max_split_size_mb:128",
        "garbage_collection_threshold:0.8 max_split_size_mb:128"}) {
    EXPECT_TRUE(confRefused(text, {text, "max_split_size_mb:256,expandable_segments:True"}));
  }
  EXPECT_TRUE(confRefused(std::string(5000, ','), {"longer than 4096"}));
}

TEST(AllocConf, WarnsThatPyTorchsOtherKeysHaveNoEffect) {
  for (const std::string item :
       {"release_lock_on_cudamalloc:True", "garbage_collection_threshold:1.0",
        "garbage_collection_threshold:80", "backend:cudaMallocAsync",
        "roundup_power2_divisions:[256:1,512:2,>:8]", "pinned_num_register_threads:8"}) {
    const Texts warnings = warningsOf({{kConf, item}});
    ASSERT_EQ(warnings.size(), 1U) << item;
    EXPECT_TRUE(mentions(warnings[0], {item.substr(0, item.find(':')), kConf, "no effect"}));
    EXPECT_EQ(conf(item + ",max_split_size_mb:64").maxSplitSize, 64 * kMiB);
  }
}

TEST(AllocConf, LosesToASingleVariable) {
  const Settings settings = fromVariables(
      {{"VRAMPOOL_MAX_SPLIT_SIZE", "off"}, {kConf, "max_split_size_mb:256,buckets_per_alloc:8"}});
  EXPECT_EQ(settings.maxSplitSize, 0U);
  EXPECT_EQ(settings.origins.at("maxSplitSize"), "VRAMPOOL_MAX_SPLIT_SIZE");
  EXPECT_EQ(settings.bucketsPerAlloc, 8U);
}

TEST(AllocConf, OrderAndPunctuationNeverChangeTheResult) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 500; i++) {
    const Size mib = 1 + random() % 100000;
    const Size buckets = 1 + random() % kMaxBucketsPerAlloc;
    Pairs items{{"max_split_size_mb", std::to_string(mib)},
                {"buckets_per_alloc", std::to_string(buckets)},
                {"roundup_power2_divisions", "[32:1,>:4]"}};
    std::shuffle(items.begin(), items.end(), random);
    std::string text;
    for (const auto& [key, value] : items) {
      text.append(key).append(random() % 2, ' ').append(1, ":="[random() % 2]).append(value);
      text.append(1 + random() % 2, ",;"[random() % 2]).append(random() % 2, ' ');
    }
    ASSERT_EQ(conf(text).maxSplitSize, mib * kMiB) << text;
    ASSERT_EQ(conf(text).bucketsPerAlloc, buckets) << text;
  }
}

TEST(AllocConf, ADamagedValueIsReadOrRefusedByName) {
  std::mt19937_64 random(4);
  for (int i = 0; i < 2000; i++) {
    std::string text =
        "max_split_size_mb:256,roundup_power2_divisions:[1:2],per_process_memory_fraction:0.5";
    for (auto edits = 1 + random() % 3; edits > 0; edits--) {
      const char inserted = static_cast<char>(random() % 2 == 0 ? random() : ",:[]\"0"[i % 6]);
      text.replace(random() % text.size(), random() % 4, 1, inserted);
    }
    try {
      const Settings settings = conf(text);
      ASSERT_LE(settings.maxSplitSize, kMaxLimit) << text;
      ASSERT_TRUE(!settings.limit || (settings.limit->share > 0 && settings.limit->share <= 1));
    } catch (const Error&) {
      ASSERT_TRUE(confRefused(text, {})) << text;
    }
  }
}

}  // namespace
}  // namespace vrampool::settings_support
