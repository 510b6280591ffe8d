#include "runtime/warnings.h"

#include <cstdio>
#include <mutex>
#include <unordered_set>
#include <utility>

namespace vrampool {
namespace {

// Past this many, new texts are still given but no longer remembered.
constexpr std::size_t kMaxRemembered = 4096;

struct Warnings {
  std::mutex mutex;
  std::unordered_set<std::string> seen;
  WarningSink sink;
};

// Never destroyed: other threads may warn while the process exits.
Warnings& warnings() {
  static auto* const state = new Warnings;
  return *state;
}

}  // namespace

void warnOnce(const std::string& text) {
  Warnings& state = warnings();
  std::unique_lock lock(state.mutex);
  if (state.seen.count(text) != 0) return;
  if (state.seen.size() < kMaxRemembered) state.seen.insert(text);
  const WarningSink sink = state.sink;
  lock.unlock();
  if (sink) {
    sink(text);
  } else {
    std::fprintf(stderr, "vrampool: %s\n", text.c_str());
  }
}

void setWarningSink(WarningSink sink) {
  const std::lock_guard lock(warnings().mutex);
  warnings().sink = std::move(sink);
}

}  // namespace vrampool
