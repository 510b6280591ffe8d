#include "runtime/shared_pools.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string_view>

#include "device/cuda_device.h"
#include "runtime/copies.h"
#include "runtime/warnings.h"

namespace vrampool {
namespace {

constexpr int kUndecided = -1;
std::atomic<int> defaultDevice{kUndecided};

struct Entry {
  std::mutex mutex;  // Its own, so that one device's reserve does not hold up another's.
  Settings requested;
  Pairs options;  // Those that opened it, which override variables.
  std::shared_ptr<ManagedPool> pool;
};

Entry& entryOf(int device) {
  static auto* const mutex = new std::mutex;
  static auto* const entries = new std::map<int, Entry>;
  const std::lock_guard lock(*mutex);
  return (*entries)[device];
}

bool has(const Pairs& options, const std::string& name) {
  return std::any_of(options.begin(), options.end(),
                     [&](const auto& option) { return option.first == name; });
}

// A setting agrees if it repeats what was asked for, or names what that came to. A variable that
// does not is only warned of, since each thread has its own.
void requireAgreement(const Entry& entry, const Pairs& options, const Settings& later) {
  const Settings& open = entry.pool->settings();
  const auto show = [total = entry.pool->pool().deviceInfo().totalBytes](Settings settings) {
    settings.reserve = {settings.reserve.of(total), 0};
    settings.limit = SizeOrShare{settings.limit ? settings.limit->of(total) : total, 0};
    return showSettings(settings);
  };
  const auto wanted = show(later);
  const auto requested = show(entry.requested);
  const auto resolved = show(open);
  for (const auto& [name, source] : later.origins) {
    const std::string& value = wanted.at(name);
    if (value == "auto" || value == requested.at(name) || value == resolved.at(name)) continue;
    const auto origin = open.origins.find(name);
    const bool isOption = has(options, name);
    if (!isOption && has(entry.options, name)) continue;
    std::string text = isOption ? "Cannot set " + name + " to " + showSettings(later).at(name)
                                : source + " is ignored";
    text += ": the shared pool is already open with " + resolved.at(name) + " (" +
            (origin == open.origins.end() ? "the default" : "from " + origin->second) +
            "). Configure it before its first use, or create a private pool.";
    if (isOption) throw Error(ErrorCode::Config, text);
    warnOnce(text);
  }
}

}  // namespace

std::shared_ptr<ManagedPool> sharedPool(const SettingsInput& input) {
  const Settings settings = parseSettings(input, warnOnce);
  Entry& entry = entryOf(settings.device);
  const std::lock_guard lock(entry.mutex);
  if (entry.pool) {
    requireAgreement(entry, input.options, settings);
  } else {
    entry.requested = settings;
    entry.options = input.options;
    entry.pool = std::make_shared<ManagedPool>(settings, ManagedPool::Use::Shared);
    announceSharedPool(settings.device);
  }
  return entry.pool;
}

Backend defaultBackend(const SettingsInput& input) {
  const Settings settings = parseSettings(input, warnOnce);
  Entry& entry = entryOf(defaultDevice == kUndecided ? settings.device : defaultDevice.load());
  const std::lock_guard lock(entry.mutex);
  if (entry.pool) return entry.pool->pool().deviceInfo().backend;
  if (settings.backend == Backend::Cuda) return openCudaDevice(settings.device)->info().backend;
  if (settings.backend) return *settings.backend;
  return surveyCuda().devices.empty() ? Backend::Host : Backend::Cuda;
}

bool defaultIsStrict(const SettingsInput& input) {
  const Settings settings = parseSettings(input, warnOnce);
  Entry& entry = entryOf(defaultDevice == kUndecided ? settings.device : defaultDevice.load());
  const std::lock_guard lock(entry.mutex);
  return (entry.pool ? entry.pool->settings() : settings).strict;
}

std::shared_ptr<ManagedPool> defaultPool(SettingsInput input) {
  if (const int device = defaultDevice; !has(input.options, "device") && device != kUndecided) {
    input.options.emplace_back("device", std::to_string(device));
  }
  std::shared_ptr<ManagedPool> managed = sharedPool(input);
  int undecided = kUndecided;
  defaultDevice.compare_exchange_strong(undecided, managed->settings().device);
  return managed;
}

Pairs processEnvironment() {
  Pairs pairs;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    pairs.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return pairs;
}

}  // namespace vrampool
