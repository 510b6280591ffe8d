#include "config/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/format.h"
#include "config/text.h"

namespace vrampool::config {
namespace {

constexpr std::uint64_t kMaxDevice = 1023;
constexpr std::uint64_t kMaxQueueLimit = 65536;
constexpr int kMaxPriority = 1'000'000;

void readBackend(const Value& value, Settings& settings) {
  constexpr std::array<std::optional<Backend>, 4> kBackends{std::nullopt, Backend::Cuda,
                                                            Backend::Host, Backend::Simulated};
  settings.backend = kBackends.at(value.choice({"auto", "cuda", "host", "simulated"}));
}

void readDevice(const Value& value, Settings& settings) {
  constexpr std::string_view kTorchPrefix = "cuda:";
  Value ordinal = value;
  if (lowerCase(value.text).rfind(kTorchPrefix, 0) == 0) ordinal.text.erase(0, kTorchPrefix.size());
  settings.device = static_cast<int>(ordinal.wholeNumber(0, kMaxDevice));
}

void readReserve(const Value& value, Settings& settings) {
  settings.reserve = value.isOff() ? SizeOrShare{} : value.sizeOrShare();
}

void readLimit(const Value& value, Settings& settings) {
  const SizeOrShare limit = value.isOff() ? SizeOrShare{} : value.sizeOrShare();
  if (limit.bytes == 0 && limit.share == 0) {
    value.refuse("A limit is above 0. To use all of the device's memory, unset it.");
  }
  settings.limit = limit;
}

void readMaxSplitSize(const Value& value, Settings& settings) {
  settings.maxSplitSize = value.isOff() ? 0 : std::min(value.size(), kMaxLimit);
}

void readLayout(const Value& value, Settings& settings) {
  constexpr std::array kLayouts{Layout::Auto, Layout::Pages, Layout::Segments};
  settings.layout = kLayouts.at(value.choice({"auto", "pages", "segments"}));
}

void readPageSize(const Value& value, Settings& settings) {
  settings.pageSize = 0;
  if (value.is("auto")) return;
  const Size bytes = value.size();
  if (bytes < kMinPageSize || bytes > kMaxPageSize || (bytes & (bytes - 1)) != 0) {
    value.refuse("Use a power of two from " + formatSize(kMinPageSize) + " to " +
                 formatSize(kMaxPageSize) + ", or auto.");
  }
  settings.pageSize = bytes;
}

void readIdleRelease(const Value& value, Settings& settings) {
  settings.idleReleaseMs = value.isOff() ? 0 : value.milliseconds();
}

void readTrace(const Value& value, Settings& settings) {
  if (value.isOn() || value.text.find('\0') != std::string::npos) {
    value.refuse("Use the name of a file to write, such as trace.csv.");
  }
  settings.trace = value.isOff() ? "" : value.text;
}

void readGroup(const Value& value, Settings& settings) {
  constexpr std::size_t kLongestName = 64;
  const std::string& text = value.text;
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  const bool name =
      !text.empty() && text.size() <= kLongestName && std::all_of(text.begin(), text.end(), plain);
  const bool path = text.rfind('/', 0) == 0 && text.find('\0') == std::string::npos;
  if (!value.isOff() && !name && !path) {
    value.refuse("Use a name of up to 64 letters, digits, dots, dashes and underscores, or the " +
                 std::string("absolute path of a file."));
  }
  settings.group = value.isOff() ? "" : text;
}

void readDebug(const Value& value, Settings& settings) { settings.debug = value.boolean(); }

std::vector<std::string> readList(const Value& value) {
  std::vector<std::string> entries;
  for (std::string_view rest = value.isOff() ? std::string_view() : value.text; !rest.empty();) {
    const std::size_t end = std::min(rest.find_first_of(",;"), rest.size());
    const std::string_view entry = trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (!entry.empty()) entries.emplace_back(entry);
  }
  return entries;
}

/// `form` and `plural` are for messages.
template <class Read>
auto readByName(const Value& value, const char* form, const char* plural, const Read& read) {
  std::map<std::string, decltype(read(value))> table;
  for (const std::string_view entry : readList(value)) {
    const std::size_t sign = entry.find_last_of("=:");
    const std::string name(unquote(entry.substr(0, sign)));
    if (sign == std::string_view::npos || name.empty()) value.refuse(form);
    const Value own{quote(name) + " in " + value.origin,
                    std::string(unquote(entry.substr(sign + 1))), value.typed};
    if (!table.emplace(name, read(own)).second)
      value.refuse(quote(name) + " has two " + plural + ".");
  }
  return table;
}

LimitsByName readLimits(const Value& value) {
  const char* form = "Write name=size pairs with commas between them, such as chat=4GiB,batch=25%.";
  return readByName(value, form, "limits", [](const Value& size) {
    const SizeOrShare limit = size.sizeOrShare();
    if (limit.bytes == 0 && limit.share == 0) size.refuse("A limit is above 0.");
    return limit;
  });
}

void readPriorities(const Value& value, Settings& settings) {
  const char* form = "Write name=priority pairs with commas between them, such as *MiniLM*=1.";
  settings.modelPriorities = readByName(value, form, "priorities", [](const Value& number) {
    const std::string_view text = number.text;
    const char* end = text.data() + text.size();
    int priority = 0;
    const auto [stop, error] = std::from_chars(text.data(), end, priority);
    if (error != std::errc() || stop != end || priority < -kMaxPriority ||
        priority > kMaxPriority) {
      const std::string most = std::to_string(kMaxPriority);
      number.refuse("Use an integer from -" + most + " to " + most + ".");
    }
    return priority;
  });
}

void readPinned(const Value& value, Settings& settings) {
  if (value.isOn()) value.refuse("Use names with commas between them, or * for every model.");
  settings.pinnedModels = readList(value);
  for (std::string& name : settings.pinnedModels) name = std::string(unquote(name));
}

void readSleepLimit(const Value& value, Settings& settings) {
  settings.sleepLimit.reset();
  if (!value.is("auto")) settings.sleepLimit = value.isOff() ? 0 : value.size();
}

void readSleepDir(const Value& value, Settings& settings) {
  if (value.isOn() || value.isOff() || value.text.empty() ||
      value.text.find('\0') != std::string::npos) {
    value.refuse("Use the name of a folder, such as /var/tmp.");
  }
  settings.sleepDir = value.text;
}

std::string showBytes(Size bytes) {
  if (bytes == 0) return "0";
  if (bytes % kGiB == 0) return std::to_string(bytes / kGiB) + "GiB";
  if (bytes % kMiB == 0) return std::to_string(bytes / kMiB) + "MiB";
  return std::to_string(bytes) + "B";
}

std::string showSize(const SizeOrShare& size) {
  return size.share > 0 ? formatShare(size.share) : showBytes(size.bytes);
}

template <class List, class Show>
std::string showList(const List& list, const Show& show) {
  std::string text;
  for (const auto& entry : list) text += "," + show(entry);
  return text.empty() ? "off" : text.substr(1);
}

std::string showLimits(const LimitsByName& limits) {
  return showList(limits, [](const auto& one) { return one.first + "=" + showSize(one.second); });
}

std::string showPriorities(const Settings& settings) {
  return showList(settings.modelPriorities,
                  [](const auto& one) { return one.first + "=" + std::to_string(one.second); });
}

std::string showSwitch(bool on) { return on ? "true" : "false"; }

std::string showMilliseconds(std::uint64_t time) {
  return time == 0 ? "off" : std::to_string(time);
}

constexpr Options kOptions{{
    {"backend", "--backend", "VRAMPOOL_BACKEND", readBackend,
     [](const Settings& s) -> std::string { return s.backend ? backendName(*s.backend) : "auto"; }},
    {"device", "--device", "VRAMPOOL_DEVICE", readDevice,
     [](const Settings& s) { return std::to_string(s.device); }},
    {"reserve", "--reserve", "VRAMPOOL_RESERVE", readReserve,
     [](const Settings& s) { return showSize(s.reserve); }},
    {"limit", "--limit", "VRAMPOOL_LIMIT", readLimit,
     [](const Settings& s) {
       return showSize(s.limit.value_or(SizeOrShare{0, 1}));
     }},
    {"group", "--group", "VRAMPOOL_GROUP", readGroup,
     [](const Settings& s) { return s.group.empty() ? "off" : s.group; }},
    {"maxSplitSize", "--max-split-size", "VRAMPOOL_MAX_SPLIT_SIZE", readMaxSplitSize,
     [](const Settings& s) { return s.maxSplitSize == 0 ? "off" : showBytes(s.maxSplitSize); }},
    {"bucketsPerAlloc", "--buckets-per-alloc", "VRAMPOOL_BUCKETS_PER_ALLOC", readBucketsPerAlloc,
     [](const Settings& s) { return std::to_string(s.bucketsPerAlloc); }},
    {"layout", "--layout", "VRAMPOOL_LAYOUT", readLayout,
     [](const Settings& s) -> std::string { return layoutName(s.layout); }},
    {"pageSize", "--page-size", "VRAMPOOL_PAGE_SIZE", readPageSize,
     [](const Settings& s) { return s.pageSize == 0 ? "auto" : showBytes(s.pageSize); }},
    {"idleReleaseMs", "--idle-release-ms", "VRAMPOOL_IDLE_RELEASE_MS", readIdleRelease,
     [](const Settings& s) { return showMilliseconds(s.idleReleaseMs); }},
    {"trace", "--trace", "VRAMPOOL_TRACE", readTrace,
     [](const Settings& s) { return s.trace.empty() ? "off" : s.trace; }},
    {"debug", "--debug", "VRAMPOOL_DEBUG", readDebug,
     [](const Settings& s) { return showSwitch(s.debug); }},
    {"deviceWaits", "--device-waits", "VRAMPOOL_DEVICE_WAITS",
     [](const Value& value, Settings& s) { s.deviceWaits = value.boolean(); },
     [](const Settings& s) { return showSwitch(s.deviceWaits); }},
    {"queueLimit", "--queue-limit", "VRAMPOOL_QUEUE_LIMIT",
     [](const Value& value, Settings& s) { s.queueLimit = value.wholeNumber(0, kMaxQueueLimit); },
     [](const Settings& s) { return std::to_string(s.queueLimit); }},
    {"tagLimits", "--tag-limits", "VRAMPOOL_TAG_LIMITS",
     [](const Value& value, Settings& s) { s.tagLimits = readLimits(value); },
     [](const Settings& s) { return showLimits(s.tagLimits); }},
    {"modelLimits", "--model-limits", "VRAMPOOL_MODEL_LIMITS",
     [](const Value& value, Settings& s) { s.modelLimits = readLimits(value); },
     [](const Settings& s) { return showLimits(s.modelLimits); }},
    {"modelPriorities", "--model-priorities", "VRAMPOOL_MODEL_PRIORITIES", readPriorities,
     showPriorities},
    {"pinnedModels", "--pinned-models", "VRAMPOOL_PINNED_MODELS", readPinned,
     [](const Settings& s) {
       return showList(s.pinnedModels, [](const std::string& name) { return name; });
     }},
    {"waitTimeoutMs", "--wait-timeout-ms", "VRAMPOOL_WAIT_TIMEOUT_MS",
     [](const Value& value, Settings& s) {
       s.waitTimeoutMs = value.isOff() ? 0 : value.milliseconds();
     },
     [](const Settings& s) { return showMilliseconds(s.waitTimeoutMs); }},
    {"strict", "--strict", "VRAMPOOL_STRICT",
     [](const Value& value, Settings& s) { s.strict = value.boolean(); },
     [](const Settings& s) { return showSwitch(s.strict); }},
    {"log", "--log", "VRAMPOOL_LOG",
     [](const Value& value, Settings& s) { s.log = value.boolean(); },
     [](const Settings& s) { return showSwitch(s.log); }},
    {"modelIdleMs", "--model-idle-ms", "VRAMPOOL_MODEL_IDLE_MS",
     [](const Value& value, Settings& s) {
       s.modelIdleMs = value.isOff() ? 0 : value.milliseconds();
     },
     [](const Settings& s) { return showMilliseconds(s.modelIdleMs); }},
    {"sleepLimit", "--sleep-limit", "VRAMPOOL_SLEEP_LIMIT", readSleepLimit,
     [](const Settings& s) { return s.sleepLimit ? showBytes(*s.sleepLimit) : "auto"; }},
    {"sleepDir", "--sleep-dir", "VRAMPOOL_SLEEP_DIR", readSleepDir,
     [](const Settings& s) { return s.sleepDir; }},
}};

}  // namespace

void readBucketsPerAlloc(const Value& value, Settings& settings) {
  settings.bucketsPerAlloc = static_cast<std::uint32_t>(value.wholeNumber(1, kMaxBucketsPerAlloc));
}

const Options& options() { return kOptions; }

}  // namespace vrampool::config
