#include "config/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/format.h"
#include "config/text.h"

namespace vrampool::config {
namespace {

constexpr std::uint64_t kMaxDevice = 1023;
constexpr std::uint64_t kMaxQueueLimit = 65536;
constexpr int kMaxPriority = 1'000'000;

std::optional<Backend> readBackend(const Value& value) {
  constexpr std::array<std::optional<Backend>, 4> kBackends{std::nullopt, Backend::Cuda,
                                                            Backend::Host, Backend::Simulated};
  return kBackends.at(value.choice({"auto", "cuda", "host", "simulated"}));
}

int readDevice(const Value& value) {
  constexpr std::string_view kTorchPrefix = "cuda:";
  Value ordinal = value;
  if (lowerCase(value.text).rfind(kTorchPrefix, 0) == 0) ordinal.text.erase(0, kTorchPrefix.size());
  return static_cast<int>(ordinal.wholeNumber(0, kMaxDevice));
}

SizeOrShare readReserve(const Value& value) {
  return value.isOff() ? SizeOrShare{} : value.sizeOrShare();
}

SizeOrShare readLimit(const Value& value) {
  const SizeOrShare limit = value.isOff() ? SizeOrShare{} : value.sizeOrShare();
  if (limit.bytes == 0 && limit.share == 0) {
    value.refuse("A limit is above 0. To use all of the device's memory, unset it.");
  }
  return limit;
}

Size readMaxSplitSize(const Value& value) {
  return value.isOff() ? 0 : std::min(value.size(), kMaxLimit);
}

Layout readLayout(const Value& value) {
  constexpr std::array kLayouts{Layout::Auto, Layout::Pages, Layout::Segments};
  return kLayouts.at(value.choice({"auto", "pages", "segments"}));
}

Size readPageSize(const Value& value) {
  if (value.is("auto")) return 0;
  const Size bytes = value.size();
  if (bytes < kMinPageSize || bytes > kMaxPageSize || (bytes & (bytes - 1)) != 0) {
    value.refuse("Use a power of two from " + formatSize(kMinPageSize) + " to " +
                 formatSize(kMaxPageSize) + ", or auto.");
  }
  return bytes;
}

std::uint64_t readTime(const Value& value) { return value.isOff() ? 0 : value.milliseconds(); }

std::string readTrace(const Value& value) {
  if (value.isOn() || value.text.find('\0') != std::string::npos) {
    value.refuse("Use the name of a file to write, such as trace.csv.");
  }
  return value.isOff() ? "" : value.text;
}

std::string readGroup(const Value& value) {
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
  return value.isOff() ? "" : text;
}

std::size_t readQueueLimit(const Value& value) { return value.wholeNumber(0, kMaxQueueLimit); }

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

std::map<std::string, int> readPriorities(const Value& value) {
  const char* form = "Write name=priority pairs with commas between them, such as *MiniLM*=1.";
  return readByName(value, form, "priorities", [](const Value& number) {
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

std::vector<std::string> readPinned(const Value& value) {
  if (value.isOn()) value.refuse("Use names with commas between them, or * for every model.");
  std::vector<std::string> names = readList(value);
  for (std::string& name : names) name = std::string(unquote(name));
  return names;
}

std::optional<Size> readSleepLimit(const Value& value) {
  if (value.is("auto")) return std::nullopt;
  return value.isOff() ? 0 : value.size();
}

std::string readSleepDir(const Value& value) {
  if (value.isOn() || value.isOff() || value.text.empty() ||
      value.text.find('\0') != std::string::npos) {
    value.refuse("Use the name of a folder, such as /var/tmp.");
  }
  return value.text;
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

std::string showPriorities(const std::map<std::string, int>& priorities) {
  return showList(priorities,
                  [](const auto& one) { return one.first + "=" + std::to_string(one.second); });
}

std::string showNames(const std::vector<std::string>& names) {
  return showList(names, [](const std::string& name) { return name; });
}

std::string showSwitch(bool on) { return on ? "true" : "false"; }
std::string showNumber(std::uint64_t number) { return std::to_string(number); }
std::string showTime(std::uint64_t time) { return time == 0 ? "off" : std::to_string(time); }
std::string showText(const std::string& text) { return text.empty() ? "off" : text; }

/// The flag and the variable follow from the name: --page-size and VRAMPOOL_PAGE_SIZE.
template <class Field, class Read, class Show>
Option option(const std::string& name, Field Settings::*field, Read read, Show show) {
  Option made{name, "--", std::string(kVariablePrefix),
              [=](const Value& value, Settings& to) { to.*field = std::invoke(read, value); },
              [=](const Settings& from) -> std::string { return show(from.*field); }};
  for (const char letter : name) {
    const bool capital = letter <= 'Z';
    made.flag += capital ? "-" + lowerCase({&letter, 1}) : std::string{letter};
    made.variable +=
        capital ? std::string{'_', letter} : std::string{static_cast<char>(letter - 'a' + 'A')};
  }
  return made;
}

}  // namespace

std::uint32_t readBucketsPerAlloc(const Value& value) {
  return static_cast<std::uint32_t>(value.wholeNumber(1, kMaxBucketsPerAlloc));
}

const std::vector<Option>& options() {
  // Never destroyed: a runtime may open a pool while the process exits.
  static const auto* const all = new std::vector<Option>{
      option("backend", &Settings::backend, readBackend,
             [](const auto& backend) { return backend ? backendName(*backend) : "auto"; }),
      option("device", &Settings::device, readDevice, showNumber),
      option("reserve", &Settings::reserve, readReserve, showSize),
      option("limit", &Settings::limit, readLimit,
             [](const auto& limit) { return limit ? showSize(*limit) : formatShare(1); }),
      option("group", &Settings::group, readGroup, showText),
      option("maxSplitSize", &Settings::maxSplitSize, readMaxSplitSize,
             [](Size bytes) { return bytes == 0 ? "off" : showBytes(bytes); }),
      option("bucketsPerAlloc", &Settings::bucketsPerAlloc, readBucketsPerAlloc, showNumber),
      option("layout", &Settings::layout, readLayout, layoutName),
      option("pageSize", &Settings::pageSize, readPageSize,
             [](Size bytes) { return bytes == 0 ? "auto" : showBytes(bytes); }),
      option("idleReleaseMs", &Settings::idleReleaseMs, readTime, showTime),
      option("trace", &Settings::trace, readTrace, showText),
      option("debug", &Settings::debug, &Value::boolean, showSwitch),
      option("deviceWaits", &Settings::deviceWaits, &Value::boolean, showSwitch),
      option("queueLimit", &Settings::queueLimit, readQueueLimit, showNumber),
      option("tagLimits", &Settings::tagLimits, readLimits, showLimits),
      option("modelLimits", &Settings::modelLimits, readLimits, showLimits),
      option("modelPriorities", &Settings::modelPriorities, readPriorities, showPriorities),
      option("pinnedModels", &Settings::pinnedModels, readPinned, showNames),
      option("waitTimeoutMs", &Settings::waitTimeoutMs, readTime, showTime),
      option("strict", &Settings::strict, &Value::boolean, showSwitch),
      option("log", &Settings::log, &Value::boolean, showSwitch),
      option("modelIdleMs", &Settings::modelIdleMs, readTime, showTime),
      option("sleepLimit", &Settings::sleepLimit, readSleepLimit,
             [](const auto& limit) { return limit ? showBytes(*limit) : "auto"; }),
      option("sleepDir", &Settings::sleepDir, readSleepDir, showText),
  };
  return *all;
}

}  // namespace vrampool::config
