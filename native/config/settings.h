// The one parser of settings, from name and value pairs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/size.h"
#include "device/device.h"
#include "pool/pool_config.h"

namespace vrampool {

using Pairs = std::vector<std::pair<std::string, std::string>>;

using LimitsByName = std::map<std::string, SizeOrShare>;

constexpr std::size_t kDefaultQueueLimit = 1024;
constexpr std::uint64_t kDefaultWaitTimeoutMs = 120'000;

struct SettingsInput {
  /// By option name, such as {"maxSplitSize", "256MiB"}. Numbers and booleans come as text.
  Pairs options;
  /// A whole environment will do: only VRAMPOOL_* names are read.
  Pairs environment;
  /// The options came from command-line flags. Messages then say `--max-split-size`, and a small
  /// bare number is as ambiguous as it is in a variable.
  bool flags = false;
  /// The process is a worker of a cluster or of PM2, so others likely have the same settings.
  bool clustered = false;
};

struct Settings {
  std::optional<Backend> backend;  ///< None is auto.
  int device = 0;
  SizeOrShare reserve;
  std::optional<SizeOrShare> limit;
  std::string group;      ///< A name or a path. Empty is off.
  Size maxSplitSize = 0;  ///< 0 is off.
  std::uint32_t bucketsPerAlloc = kDefaultBucketsPerAlloc;
  Layout layout = Layout::Auto;
  Size pageSize = 0;                ///< 0 is auto.
  std::uint64_t idleReleaseMs = 0;  ///< 0 is off.
  std::string trace;                ///< Empty is off.
  bool debug = false;
  bool deviceWaits = true;
  std::size_t queueLimit = kDefaultQueueLimit;
  LimitsByName tagLimits;
  LimitsByName modelLimits;
  std::map<std::string, int> modelPriorities;
  std::vector<std::string> pinnedModels;
  std::uint64_t waitTimeoutMs = kDefaultWaitTimeoutMs;  ///< 0 is off.
  bool strict = false;
  bool log = false;
  std::uint64_t modelIdleMs = 0;   ///< 0 is off.
  std::optional<Size> sleepLimit;  ///< None is auto.
  std::string sleepDir = PoolConfig().sleepDir;
  /// For each option that was set, where: "the limit option", "--limit" or "VRAMPOOL_LIMIT".
  std::map<std::string, std::string> origins;
};

/// Throws Error(Config), naming the option or variable and its text.
Settings parseSettings(const SettingsInput& input, const WarningSink& warn);

/// By option name, texts that parse back to the same settings, such as {"limit", "6GiB"}.
std::map<std::string, std::string> showSettings(const Settings& settings);

/// The names that users write: "cuda", "pages" and so on.
const char* backendName(Backend backend);
const char* layoutName(Layout layout);

}  // namespace vrampool
