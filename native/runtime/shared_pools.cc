#include "runtime/shared_pools.h"

#include <unistd.h>

#include <map>
#include <mutex>
#include <string_view>

#include "runtime/warnings.h"

namespace vrampool {
namespace {

struct Slot {
  std::mutex mutex;  // Its own, so that one device's reserve does not hold up another's.
  Settings requested;
  std::shared_ptr<ManagedPool> pool;
};

Slot& slotOf(int device) {
  static auto* const mutex = new std::mutex;
  static auto* const slots = new std::map<int, Slot>;
  const std::lock_guard lock(*mutex);
  return (*slots)[device];
}

// An option agrees if it repeats what was asked for, or names what that came to.
void requireAgreement(const Slot& slot, const Pairs& options, const Settings& later) {
  const Settings& open = slot.pool->settings();
  const auto show = [total = slot.pool->pool().deviceInfo().totalBytes](Settings settings) {
    settings.reserve = {settings.reserve.of(total), 0};
    settings.limit = SizeOrShare{settings.limit ? settings.limit->of(total) : total, 0};
    return showSettings(settings);
  };
  const auto wanted = show(later);
  const auto requested = show(slot.requested);
  const auto resolved = show(open);
  for (const auto& option : options) {
    const std::string& name = option.first;
    const std::string& value = wanted.at(name);
    if (value == "auto" || value == requested.at(name) || value == resolved.at(name)) continue;
    const auto origin = open.origins.find(name);
    throw Error(ErrorCode::Config,
                "Cannot set " + name + " to " + showSettings(later).at(name) +
                    ": the shared pool is already open with " + resolved.at(name) + " (" +
                    (origin == open.origins.end() ? "the default" : "from " + origin->second) +
                    "). Configure it before its first use, or create a private pool.");
  }
}

}  // namespace

std::shared_ptr<ManagedPool> sharedPool(const SettingsInput& input) {
  const Settings settings = parseSettings(input, warnOnce);
  Slot& slot = slotOf(settings.device);
  const std::lock_guard lock(slot.mutex);
  if (slot.pool) {
    requireAgreement(slot, input.options, settings);
  } else {
    slot.requested = settings;
    slot.pool = std::make_shared<ManagedPool>(settings);
    slot.pool->keepOpen();
  }
  return slot.pool;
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
