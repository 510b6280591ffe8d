#include <gtest/gtest.h>

#include <map>
#include <random>

#include "native/config/settings_support.h"

namespace vrampool::settings_support {
namespace {

using Shown = std::map<std::string, std::string>;

testing::AssertionResult variableRefused(const std::string& name, const std::string& text,
                                         const std::string& hint) {
  return refuses([&] { fromVariables({{name, text}}); }, {name, '"' + text + '"', hint});
}

TEST(Settings, HaveTheirDefaults) {
  const Shown defaults{{"backend", "auto"},     {"device", "0"},
                       {"reserve", "0"},        {"limit", "100%"},
                       {"maxSplitSize", "off"}, {"bucketsPerAlloc", "512"},
                       {"layout", "auto"},      {"pageSize", "auto"},
                       {"trace", "off"},        {"idleReleaseMs", "off"},
                       {"debug", "false"},      {"queueLimit", "1024"},
                       {"tagLimits", "off"},    {"modelLimits", "off"},
                       {"modelIdleMs", "off"},  {"deviceWaits", "true"},
                       {"sleepLimit", "auto"},  {"sleepDir", "/var/tmp"},
                       {"group", "off"},        {"modelPriorities", "off"},
                       {"pinnedModels", "off"}, {"waitTimeoutMs", "120000"},
                       {"strict", "false"},     {"log", "false"}};
  EXPECT_EQ(showSettings(parseSettings({}, {})), defaults);
}

TEST(Settings, EachHasAVariable) {
  const Settings settings = fromVariables({{"VRAMPOOL_BACKEND", "Host"},
                                           {"VRAMPOOL_DEVICE", "cuda:3"},
                                           {"VRAMPOOL_RESERVE", "25%"},
                                           {"VRAMPOOL_LIMIT", "'6 GiB'"},
                                           {"VRAMPOOL_MAX_SPLIT_SIZE", "256MiB\r"},
                                           {"VRAMPOOL_BUCKETS_PER_ALLOC", "1"},
                                           {"VRAMPOOL_LAYOUT", "pages"},
                                           {"VRAMPOOL_PAGE_SIZE", "8M"},
                                           {"VRAMPOOL_IDLE_RELEASE_MS", "1.5s"},
                                           {"VRAMPOOL_TRACE", "My Run.csv"},
                                           {"VRAMPOOL_DEBUG", "1"}});
  EXPECT_EQ(settings.backend, Backend::Host);
  EXPECT_EQ(settings.device, 3);
  EXPECT_EQ(settings.reserve.of(8 * kGiB), 2 * kGiB);
  EXPECT_EQ(settings.limit->bytes, 6 * kGiB);
  EXPECT_EQ(settings.maxSplitSize, 256 * kMiB);
  EXPECT_EQ(settings.bucketsPerAlloc, 1U);
  EXPECT_EQ(settings.layout, Layout::Pages);
  EXPECT_EQ(settings.pageSize, 8 * kMiB);
  EXPECT_EQ(settings.idleReleaseMs, 1500U);
  EXPECT_EQ(settings.trace, "My Run.csv");
  EXPECT_TRUE(settings.debug);
  EXPECT_EQ(settings.origins.size(), 11U);
}

TEST(Settings, ThoseOfAnOperatorHaveVariablesToo) {
  const Settings settings = fromVariables({{"VRAMPOOL_PINNED_MODELS", "*MiniLM*, chat;\r"},
                                           {"VRAMPOOL_MODEL_PRIORITIES", "*MiniLM*=1,batch = -2"},
                                           {"VRAMPOOL_WAIT_TIMEOUT_MS", "30s"},
                                           {"VRAMPOOL_STRICT", "yes"},
                                           {"VRAMPOOL_LOG", "On"}});
  EXPECT_EQ(settings.pinnedModels, (std::vector<std::string>{"*MiniLM*", "chat"}));
  EXPECT_EQ(settings.modelPriorities, (std::map<std::string, int>{{"*MiniLM*", 1}, {"batch", -2}}));
  EXPECT_EQ(settings.waitTimeoutMs, 30'000U);
  EXPECT_TRUE(settings.strict && settings.log);
  EXPECT_EQ(fromVariables({{"VRAMPOOL_WAIT_TIMEOUT_MS", "off"}}).waitTimeoutMs, 0U);
}

TEST(Settings, AnOptionWinsOverItsVariable) {
  SettingsInput input{{{"limit", "2GiB"}, {"trace", "off"}},
                      {{"VRAMPOOL_LIMIT", "1GiB"},
                       {"VRAMPOOL_TRACE", "a.csv"},
                       {"VRAMPOOL_RESERVE", "1GiB"},
                       {"VRAMPOOL_DEVICE", ""}}};
  const Settings settings = parseSettings(input, {});
  EXPECT_EQ(settings.limit->bytes, 2 * kGiB);
  EXPECT_EQ(settings.trace, "");
  const Shown origins{{"limit", "the limit option"},
                      {"reserve", "VRAMPOOL_RESERVE"},
                      {"trace", "the trace option"}};
  EXPECT_EQ(settings.origins, origins);
  input.flags = true;
  EXPECT_EQ(parseSettings(input, {}).origins.at("limit"), "--limit");
}

TEST(Settings, TheLimitIsReadAsPeopleTypeIt) {
  const std::pair<const char*, Size> cases[] = {{"22G", 22 * kGiB},
                                                {"1.2GB", 1288490188},
                                                {"3.0GiB", 3 * kGiB},
                                                {"100%", 80 * kGiB},
                                                {"1048576", kMiB}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(fromVariables({{"VRAMPOOL_LIMIT", text}}).limit->of(80 * kGiB), bytes);
  }
  for (const char* zero : {"0", "0GiB", "0%", "off"}) {
    EXPECT_TRUE(variableRefused("VRAMPOOL_LIMIT", zero, "unset it"));
  }
}

TEST(Settings, ASmallBareNumberIsAmbiguousInAShellOnly) {
  EXPECT_TRUE(variableRefused("VRAMPOOL_LIMIT", "24576", "24576MiB"));
  EXPECT_TRUE(variableRefused("VRAMPOOL_LIMIT", "1048575", "1048575MiB"));
  EXPECT_TRUE(variableRefused("VRAMPOOL_LIMIT", "0.9", "90%"));
  EXPECT_TRUE(variableRefused("VRAMPOOL_RESERVE", "24", "24GiB"));
  EXPECT_TRUE(variableRefused("VRAMPOOL_MAX_SPLIT_SIZE", "256", "256MiB"));
  EXPECT_TRUE(variableRefused("VRAMPOOL_PAGE_SIZE", "2", "2MiB"));
  const SettingsInput flags{{{"maxSplitSize", "256"}}, {}, true};
  EXPECT_TRUE(refuses([&] { parseSettings(flags, {}); }, {"--max-split-size", "256MiB"}));
  EXPECT_TRUE(refuses([] { fromOptions({{"limit", "0.9"}}); }, {"the limit option", "90%"}));
  EXPECT_EQ(fromOptions({{"reserve", "256"}}).reserve.bytes, 256U);
  EXPECT_EQ(fromVariables({{"VRAMPOOL_RESERVE", "0"}}).reserve.bytes, 0U);
}

TEST(Settings, ARefusalNamesTheVariableItsTextAndTheWayOut) {
  const char* const cases[][3] = {
      {"VRAMPOOL_BACKEND", "gpu", "auto, cuda, host or simulated"},
      {"VRAMPOOL_BACKEND", "cude", "mean cuda?"},
      {"VRAMPOOL_DEVICE", "-1", "whole number from 0"},
      {"VRAMPOOL_DEVICE", "0,1", "whole number from 0"},
      {"VRAMPOOL_RESERVE", "lots", "such as 256MiB"},
      {"VRAMPOOL_LIMIT", "150%", "at most 100%"},
      {"VRAMPOOL_LIMIT", "-1", "negative"},
      {"VRAMPOOL_MAX_SPLIT_SIZE", "10%", "Only reserve and limit"},
      {"VRAMPOOL_BUCKETS_PER_ALLOC", "0", "from 1 to 1048576"},
      {"VRAMPOOL_BUCKETS_PER_ALLOC", "1.5", "from 1 to 1048576"},
      {"VRAMPOOL_BUCKETS_PER_ALLOC", "4294967297", "from 1 to 1048576"},
      {"VRAMPOOL_LAYOUT", "segment", "mean segments?"},
      {"VRAMPOOL_PAGE_SIZE", "3MiB", "power of two from 2 MiB to 1 GiB"},
      {"VRAMPOOL_PAGE_SIZE", "1MiB", "power of two"},
      {"VRAMPOOL_PAGE_SIZE", "2GiB", "power of two"},
      {"VRAMPOOL_IDLE_RELEASE_MS", "0.5", "milliseconds"},
      {"VRAMPOOL_IDLE_RELEASE_MS", "2147483648", "milliseconds"},
      {"VRAMPOOL_TRACE", "1", "name of a file"},
      {"VRAMPOOL_DEBUG", "maybe", "True or False"},
      {"VRAMPOOL_WAIT_TIMEOUT_MS", "soon", "milliseconds"},
  };
  for (const auto& [name, text, hint] : cases) EXPECT_TRUE(variableRefused(name, text, hint));
}

TEST(Settings, ARefusalShowsOddTextSafely) {
  EXPECT_TRUE(refuses([] { fromOptions({{"trace", std::string("a\0b", 3)}}); }, {"a\\x00b"}));
  EXPECT_TRUE(refuses([] { fromOptions({{"layout", "\x1b[2J"}}); }, {"\\x1b[2J"}));
  std::string euros;
  for (int i = 0; i < 2000; i++) euros += "€";
  EXPECT_TRUE(refuses([&] { fromOptions({{"trace", euros}}); }, {"€...\"", "longer than 4096"}));
}

TEST(Settings, AnUnknownOptionThrowsWithTheNearestName) {
  EXPECT_TRUE(refuses([] { fromOptions({{"limt", "1GiB"}}); }, {"\"limt\"", "mean limit?"}));
  EXPECT_TRUE(refuses([] { fromOptions({{"max_split_size_mb", "1"}}); }, {"mean maxSplitSize?"}));
  EXPECT_TRUE(refuses([] { fromOptions({{"zzz", "1"}}); }, {"backend, device,", "or sleepDir"}));
}

TEST(Settings, AnUnknownVariableWarnsWithTheNearestName) {
  const Texts warnings = warningsOf({{"VRAMPOOL_LIMT", "1GiB"},
                                     {"vrampool_page_size", "2MiB"},
                                     {"VRAMPOOL_ZZZ", "1"},
                                     {"VRAMPOOL_DEBUG", "0"},
                                     {"VRAM", "1"}});
  ASSERT_EQ(warnings.size(), 3U);
  EXPECT_TRUE(mentions(warnings[0], {"VRAMPOOL_LIMT", "mean VRAMPOOL_LIMIT?"}));
  EXPECT_TRUE(mentions(warnings[1], {"mean VRAMPOOL_PAGE_SIZE?"}));
  EXPECT_TRUE(mentions(warnings[2], {"VRAMPOOL_ZZZ", "or VRAMPOOL_ALLOC_CONF"}));
}

TEST(Settings, PyTorchsOwnVariablesAreNeverRead) {
  const Pairs variables{{"PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:64"},
                        {"PYTORCH_ALLOC_CONF", "nonsense"}};
  EXPECT_TRUE(fromVariables(variables).origins.empty());
  EXPECT_TRUE(warningsOf(variables).empty());
}

TEST(Settings, WhatIsShownParsesBackToTheSame) {
  std::mt19937_64 random(5);
  const auto size = [&] { return (1 + random() % 4096) << (random() % 32); };
  for (int i = 0; i < 500; i++) {
    Settings settings;
    settings.backend = static_cast<Backend>(random() % 3);
    settings.layout = static_cast<Layout>(random() % 3);
    settings.reserve = {0, static_cast<double>(random() % 1001) / 1000};
    settings.limit = SizeOrShare{size(), 0};
    settings.maxSplitSize = size();
    settings.pageSize = kMinPageSize << (random() % 10);
    settings.idleReleaseMs = random() % 3;
    const Shown shown = showSettings(settings);
    const Settings parsed = parseSettings({{shown.begin(), shown.end()}, {}, true}, {});
    ASSERT_EQ(showSettings(parsed), shown);
    ASSERT_EQ(parsed.limit->bytes, settings.limit->bytes);
    ASSERT_EQ(parsed.maxSplitSize, settings.maxSplitSize);
  }
}

}  // namespace
}  // namespace vrampool::settings_support
