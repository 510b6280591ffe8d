// Reads "name=value name=value".
#include <stdexcept>

#include "driver/src/state.h"

namespace standin {
namespace {

Size parseNumber(const std::string& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = text.substr(digits);
  unsigned shift = 0;
  for (const char* known : {"", "KiB", "MiB", "GiB", "TiB"}) {
    if (unit == known && digits != 0 && digits <= 18) {
      const Size number = std::stoull(text);
      if (number <= ~Size{0} >> shift) return number << shift;
    }
    shift += 10;
  }
  throw std::invalid_argument("'" + text + "' is not a whole number or a size such as 512MiB");
}

Size* findSetting(Settings& settings, const std::string& name) {
  const std::map<std::string, Size*> known{
      {"devices", &settings.devices},
      {"capacity", &settings.capacity},
      {"contextBytes", &settings.contextBytes},
      {"unobtainableBytes", &settings.unobtainableBytes},
      {"pinnedCapacity", &settings.pinnedCapacity},
      {"granularity", &settings.granularity},
      {"addressLimit", &settings.addressLimit},
      {"virtualMemory", &settings.virtualMemory},
      {"initError", &settings.initError},
      {"driverVersion", &settings.driverVersion},
      {"computeMajor", &settings.computeMajor},
      {"computeMinor", &settings.computeMinor},
      {"pollsToFinish", &settings.pollsToFinish},
      {"freeWaits", &settings.freeWaits},
      {"peerAccess", &settings.peerAccess},
      {"failingPeers", &settings.failingPeers},
      {"peerError", &settings.peerError},
      {"integrated", &settings.integrated},
      {"pageCacheBytes", &settings.pageCacheBytes},
      {"wsl", &settings.wsl},
  };
  const auto found = known.find(name);
  if (found == known.end()) throw std::invalid_argument("there is no setting '" + name + "'");
  return found->second;
}

/// FUNCTION:NTH:CODE, then optionally :TIMES or :forever.
void parseFailure(State& state, const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream input(text);
  for (std::string part; std::getline(input, part, ':');) parts.push_back(part);
  if (parts.size() == 3) parts.emplace_back("1");
  if (parts.size() != 4) {
    throw std::invalid_argument("'" + text + "' is not FUNCTION:NTH:CODE[:TIMES]");
  }
  addFailure(state, parts[0], parseNumber(parts[1]), static_cast<Result>(parseNumber(parts[2])),
             parts[3] == "forever" ? kForever : parseNumber(parts[3]));
}

void applySetting(State& state, const std::string& name, const std::string& value) {
  if (name == "fail") return parseFailure(state, value);
  if (name == "seed") return state.scheduler.seed(parseNumber(value));
  if (name == "report") {
    state.reportFile = value;
    return;
  }
  Size* setting =
      name == "neighbourBytes" ? &state.gpus[0].neighbourBytes : findSetting(state.settings, name);
  const Size number = parseNumber(value);
  if ((name == "devices" && number > kMaxDevices) || (name == "granularity" && number == 0)) {
    throw std::invalid_argument(name + " cannot be " + value);
  }
  *setting = number;
}

}  // namespace

const std::set<std::string_view>& functionNames() {
#define STANDIN_NAME(name, ...) #name,
  static const auto& names = *new std::set<std::string_view>{VRAMPOOL_CUDA_FUNCTIONS(STANDIN_NAME)
                                                                 VRAMPOOL_CUDA_MORE(STANDIN_NAME)};
  return names;
}

void addFailure(State& state, const std::string& function, std::uint64_t nth, Result code,
                std::uint64_t times) {
  if (function != "*" && functionNames().count(function) == 0) {
    throw std::invalid_argument("there is no function '" + function + "'");
  }
  if (nth == 0 || code == cuda::kSuccess) {
    throw std::invalid_argument("a failure needs a call number and a code above 0");
  }
  state.failures.push_back({function, nth - 1, times, code});
}

void showOnly(State& state, const std::string& visible) {
  std::istringstream input(visible);
  Size shown = 0;
  char comma = 0;
  for (Size card = 0; shown < kMaxDevices && input >> card && card < state.settings.devices;
       input >> comma) {
    state.gpus.at(shown++).card = static_cast<int>(card);
  }
  state.settings.devices = shown;
}

void applySettings(State& state, const std::string& settings) {
  std::istringstream input(settings);
  for (std::string item; input >> item;) {
    const std::size_t equals = item.find('=');
    if (equals == std::string::npos) throw std::invalid_argument("'" + item + "' has no value");
    applySetting(state, item.substr(0, equals), item.substr(equals + 1));
  }
}

}  // namespace standin
