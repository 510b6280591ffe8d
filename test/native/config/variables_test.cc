#include <gtest/gtest.h>

#include <array>

#include "config/options.h"
#include "native/config/settings_support.h"

namespace vrampool::settings_support {
namespace {

testing::AssertionResult pointsAt(const std::string& comment, const std::string& name,
                                  const std::string& before) {
  return refuses(
             [&] {
               fromVariables({{name, before + comment}});
             },
             {name, "The comment \"" + comment + '"', "line of its own"})
         << " (" << name << '=' << before << comment << ')';
}

TEST(Variables, ACommentInAnyOfThemIsRefused) {
  const auto defaults = showSettings({});
  Pairs variables{{"VRAMPOOL_ALLOC_CONF", "max_split_size_mb:256"}};
  for (const config::Option& option : config::options()) {
    variables.emplace_back(option.variable, defaults.at(option.name));
  }
  for (const auto& [name, text] : variables) {
    for (const std::string& before : {text + " ", text + "\t", '"' + text + "\" ", std::string()}) {
      EXPECT_TRUE(pointsAt("# it's the default", name, before));
      EXPECT_TRUE(pointsAt("#default", name, before));
    }
    EXPECT_TRUE(pointsAt("# the default", name, text));
    EXPECT_TRUE(pointsAt("// the default", name, text + " "));
  }
  EXPECT_TRUE(pointsAt("#cap", "VRAMPOOL_LIMIT", "6GiB"));
  EXPECT_TRUE(pointsAt("#later", "VRAMPOOL_TRACE", "off"));
  EXPECT_TRUE(pointsAt("; later", "VRAMPOOL_TRACE", "off "));
  EXPECT_TRUE(pointsAt("# Bob's", "VRAMPOOL_TRACE", "bob's.csv "));
}

TEST(Variables, ANameMayHoldACommentsSigns) {
  EXPECT_EQ(fromVariables({{"VRAMPOOL_TRACE", "//tmp/run#1.csv"}}).trace, "//tmp/run#1.csv");
  EXPECT_EQ(fromVariables({{"VRAMPOOL_TRACE", "'run #1.csv'"}}).trace, "run #1.csv");
  EXPECT_EQ(fromOptions({{"trace", "run #1.csv"}}).trace, "run #1.csv");
  const Settings settings = fromVariables({{"VRAMPOOL_MODEL_LIMITS", "a#2=1GiB ; b=2GiB"}});
  EXPECT_EQ(showSettings(settings).at("modelLimits"), "a#2=1GiB,b=2GiB");
}

TEST(Variables, EveryListOfNamesTakesACopysNumberAndASemicolon) {
  const std::array<std::array<std::string, 3>, 4> lists{{
      {"tagLimits", "VRAMPOOL_TAG_LIMITS", "=1GiB"},
      {"modelLimits", "VRAMPOOL_MODEL_LIMITS", "=1GiB"},
      {"modelPriorities", "VRAMPOOL_MODEL_PRIORITIES", "=1"},
      {"pinnedModels", "VRAMPOOL_PINNED_MODELS", ""},
  }};
  for (const auto& list : lists) {
    const auto shown = [&](const std::string& text) {
      return showSettings(fromVariables({{list[1], text}})).at(list[0]);
    };
    const auto entry = [&](const std::string& name) { return name + list[2]; };
    EXPECT_EQ(shown(entry("a#2") + " ; " + entry("b")), entry("a#2") + "," + entry("b"));
    EXPECT_EQ(shown("'" + entry("a #2") + "'"), entry("a #2"));
  }
}

TEST(Variables, ThoseOfAKubernetesServiceAreNotWarnedOf) {
  Pairs variables;
  for (const std::string service : {"VRAMPOOL", "VRAMPOOL_API", "VRAMPOOL_LIMIT_2"}) {
    variables.emplace_back(service + "_SERVICE_HOST", "fd00::b");
    variables.emplace_back(service + "_SERVICE_PORT", "80");
    variables.emplace_back(service + "_SERVICE_PORT_GRPC_WEB", "80");
    variables.emplace_back(service + "_PORT", "udp://[fd00::b]:80");
    for (const char* port : {"_PORT_80_TCP", "_PORT_53_UDP", "_PORT_9260_SCTP"}) {
      for (const char* part : {"", "_PROTO", "_PORT", "_ADDR"}) {
        variables.emplace_back(service + port + part, "80");
      }
    }
  }
  EXPECT_EQ(warningsOf(variables), Texts{});
  EXPECT_TRUE(fromVariables(variables).origins.empty());
}

TEST(Variables, APersonsOwnAreStillWarnedOf) {
  for (const char* name : {"VRAMPOOL_PORT", "VRAMPOOL_METRICS_PORT", "VRAMPOOL_SERVICE"}) {
    EXPECT_EQ(warningsOf({{name, "8080"}}).size(), 1U) << name;
  }
}

}  // namespace
}  // namespace vrampool::settings_support
