// The Replayer, for lib/tools/trace/binding.ts.
#include <algorithm>

#include "addon/binding.h"
#include "addon/box.h"
#include "addon/settings.h"
#include "addon/snapshot.h"
#include "runtime/managed_pool.h"
#include "runtime/warnings.h"
#include "trace/replayer.h"

namespace vrampool::addon {
namespace {

using trace::TraceBatch;

// A trace has only names, so a copy is known by its number and by the model that it follows.
bool isCopyOf(const std::string& name, const std::string& first, const trace::TraceShape& shape) {
  const std::string prefix = first + " #";
  const auto isFirst = [&](const trace::ReplayedModel& model) { return model.name == first; };
  return name.size() > prefix.size() && name.rfind(prefix, 0) == 0 &&
         name.find_first_not_of("0123456789", prefix.size()) == std::string::npos &&
         std::any_of(shape.models.begin(), shape.models.end(), isFirst);
}

struct Replay {
  Replay(const Settings& settings, trace::TraceShape shape)
      : managed(settings), replayer(managed.pool(), withLimits(std::move(shape))) {}

  [[nodiscard]] trace::TraceShape withLimits(trace::TraceShape shape) const {
    const LimitsByName& limits = managed.settings().modelLimits;
    for (trace::ReplayedModel& model : shape.models) {
      for (const auto& [name, limit] : limits) {
        if (model.name != name && !isCopyOf(model.name, name, shape)) continue;
        model.limit = model.limit == 0 ? limit.bytes : std::min(model.limit, limit.bytes);
      }
    }
    return shape;
  }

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
      .set("liveBuffers", stats.liveBuffers)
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
