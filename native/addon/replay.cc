// The Replayer, for lib/tools/trace/binding.ts.
#include <algorithm>
#include <optional>

#include "addon/binding.h"
#include "addon/box.h"
#include "addon/settings.h"
#include "addon/snapshot.h"
#include "config/text.h"
#include "runtime/managed_pool.h"
#include "runtime/warnings.h"
#include "trace/replayer.h"

namespace vrampool::addon {
namespace {

using trace::TraceBatch;

// A trace has only names, so a copy is known by its number and by the model that it follows.
std::string originalOf(const std::string& name, const trace::TraceShape& shape) {
  const std::size_t mark = name.rfind(" #");
  if (mark == std::string::npos || mark + 2 == name.size() ||
      name.find_first_not_of("0123456789", mark + 2) != std::string::npos)
    return name;
  const std::string first = name.substr(0, mark);
  const auto isFirst = [&](const trace::ReplayedModel& model) { return model.name == first; };
  return std::any_of(shape.models.begin(), shape.models.end(), isFirst) ? first : name;
}

/// As for a defined model, the lowest limit and the highest priority that match hold.
trace::TraceShape withSettings(trace::TraceShape shape, const Settings& settings) {
  for (trace::ReplayedModel& model : shape.models) {
    const auto covers = [&, original = originalOf(model.name, shape)](const std::string& pattern) {
      return config::matches(pattern, model.name) || config::matches(pattern, original);
    };
    for (const auto& [pattern, limit] : settings.modelLimits) {
      if (!covers(pattern)) continue;
      model.limit = model.limit == 0 ? limit.bytes : std::min(model.limit, limit.bytes);
    }
    std::optional<int> highest;
    for (const auto& [pattern, priority] : settings.modelPriorities) {
      if (covers(pattern)) highest = std::max(highest.value_or(priority), priority);
    }
    model.priority = highest.value_or(0);
    model.pinned |= std::any_of(settings.pinnedModels.begin(), settings.pinnedModels.end(), covers);
  }
  return shape;
}

struct Replay {
  Replay(const Settings& settings, trace::TraceShape shape)
      : managed(settings),
        replayer(managed.pool(), withSettings(std::move(shape), managed.settings())) {}

  ManagedPool managed;
  trace::Replayer replayer;
};
using ReplayRef = std::shared_ptr<Replay>;

ReplayRef convert(Napi::Value box, To<ReplayRef> /*type*/) {
  return unboxed<Replay>(box, "replay");
}

trace::TraceShape shapeOf(const Napi::Object& trace) {
  trace::TraceShape shape;
  shape.buffers = fromJs<std::size_t>(trace.Get("slots"));
  shape.streams = fromJs<std::size_t>(trace.Get("streams"));
  shape.tags = fromJs<std::vector<std::string>>(trace.Get("tags"));
  for (const Napi::Object& model : fromJs<std::vector<Napi::Object>>(trace.Get("models"))) {
    shape.models.push_back(
        {fromJs<std::string>(model.Get("name")), fromJs<bool>(model.Get("pinned"))});
  }
  shape.evicts = fromJs<bool>(trace.Get("evicts"));
  shape.asRecorded = fromJs<bool>(trace.Get("asRecorded"));
  return shape;
}

Fields open(const SettingsInput& input, Napi::Object trace, Napi::Env env) {
  const auto replay = std::make_shared<Replay>(parseSettings(input, warnOnce), shapeOf(trace));
  return Fields(env).set("handle", boxed(env, replay)).set("config", replay->managed.settings());
}

Fields play(const ReplayRef& replay, Bytes batch, std::size_t row, std::size_t end, Napi::Env env) {
  const bool aligned = reinterpret_cast<Address>(batch.data) % alignof(TraceBatch) == 0;
  expect(batch.size == sizeof(TraceBatch) && aligned, "the memory of a batch");
  const auto stop = replay->replayer.play(*reinterpret_cast<TraceBatch*>(batch.data), row, end);
  Fields result(env);
  if (stop.outOfMemory) result.set("error", stop.outOfMemory);
  return result.set("row", stop.row);
}

Fields figures(const ReplayRef& replay, Napi::Env env) {
  const Stats stats = replay->managed.pool().stats();
  trace::ReplayedModels& models = replay->replayer.models();
  std::vector<Fields> rows;
  for (const trace::ReplayedModel& model : models.all()) {
    rows.push_back(Fields(env).set("awake", model.awakeRows).set("asleep", model.asleepRows));
  }
  return Fields(env)
      .set("requestedBytes", stats.requestedBytes)
      .set("reservedBytes", stats.reservedBytes)
      .set("peakRequestedBytes", stats.peakRequestedBytes)
      .set("peakReservedBytes", stats.peakReservedBytes)
      .set("largestAllocatableBytes", stats.largestAllocatableBytes)
      .set("driverCalls", stats.driverCalls)
      .set("swaps", models.swaps().wakes)
      .set("movedBytes", models.swaps().movedBytes)
      .set("modelRows", rows)
      .set("nanoseconds", replay->replayer.nanoseconds());
}

const Binding kBinding("replay", [](Exports& exports) {
  exports.add("open", open);
  exports.add("play", play);
  exports.add("figures", figures);
  exports.add("memoryMap",
              [](const ReplayRef& replay) { return replay->managed.pool().memoryMap(); });
  exports.add("resetPeaks", [](const ReplayRef& replay) { replay->managed.pool().resetPeaks(); });
  exports.add("freeAll", [](const ReplayRef& replay) { replay->replayer.freeAll(); });
  exports.add("close", [](Napi::Value box) { boxOf(box, "replay").reset(); });
});

}  // namespace
}  // namespace vrampool::addon
