// What a pool tells about itself, for lib/native/stats.ts.
#include "addon/binding.h"
#include "addon/groups.h"
#include "addon/open_pool.h"
#include "addon/snapshot.h"
#include "runtime/refusals.h"

namespace vrampool::addon {

void describe(Fields& fields, const TagStats& tag) {
  fields.set("requestedBytes", tag.requestedBytes)
      .set("allocatedBytes", tag.allocatedBytes)
      .set("liveBuffers", tag.liveBuffers)
      .setOrNull("limitBytes", tag.limitBytes);
}

void describe(Fields& fields, const QueueStats& queue) {
  fields.set("depth", queue.depth)
      .set("peakDepth", queue.peakDepth)
      .set("limit", queue.limit)
      .set("waitingBytes", queue.waitingBytes)
      .setOrNull("waitingFor", causeName(queue.waitingFor))
      .set("admitted", queue.admitted)
      .set("waits", queue.waits)
      .set("totalWaitMs", queue.totalWaitMs)
      .set("maxWaitMs", queue.maxWaitMs)
      .set("timedOut", queue.timedOut)
      .set("aborted", queue.aborted)
      .set("rejected", queue.rejected);
}

namespace {

Fields tagsOf(const Stats& stats, Napi::Env env) {
  Fields tags(env);
  for (const TagStats& tag : stats.tags) {
    if (!tag.name.empty()) tags.define(tag.name, tag);
  }
  return tags;
}

Fields modelsOf(const PoolRef& open, const Stats& stats, Napi::Env env) {
  Fields models(env);
  if (stats.models.empty()) return models;
  std::map<ModelId, ModelCounts> allCounts = open->queue().modelCounts();
  for (const ModelStats& model : stats.models) {
    const ModelCounts& counts = allCounts[model.id];
    models.define(model.name, Fields(env)
                                  .set("state", modelStateName(model.state))
                                  .set("residentBytes", model.residentBytes)
                                  .set("runningBytes", model.runningBytes)
                                  .set("savedBytes", model.savedBytes)
                                  .set("budgetBytes", counts.budgetBytes)
                                  .setOrNull("limitBytes", model.limitBytes)
                                  .set("pinned", counts.pinned)
                                  .set("leases", model.leases)
                                  .set("loads", counts.loads.count)
                                  .set("totalLoadMs", counts.loads.totalMs)
                                  .set("sleeps", counts.sleeps.count)
                                  .set("totalSleepMs", counts.sleeps.totalMs)
                                  .set("wakes", counts.wakes.count)
                                  .set("totalWakeMs", counts.wakes.totalMs));
  }
  return models;
}

Fields stats(const PoolRef& open, bool withModels, Napi::Env env) {
  Stats stats = open->pool().stats();
  const Size groupOver =
      stats.group ? excess(stats.group->reservedBytes, stats.group->limitBytes) : 0;
  if (!withModels) {
    stats.models.clear();
    stats.group.reset();
  }
  return Fields(env)
      .set("requestedBytes", stats.requestedBytes)
      .set("allocatedBytes", stats.allocatedBytes)
      .set("reservedBytes", stats.reservedBytes)
      .set("peakRequestedBytes", stats.peakRequestedBytes)
      .set("peakAllocatedBytes", stats.peakAllocatedBytes)
      .set("peakReservedBytes", stats.peakReservedBytes)
      .set("limitBytes", stats.limitBytes)
      .set("reserveBytes", stats.reserveBytes)
      .set("deferredBytes", stats.deferredBytes)
      .set("budgetBytes", stats.budgetBytes)
      .set("externalBytes", stats.externalBytes)
      .set("graphBytes", stats.graphBytes)
      .set("overdraftBytes", std::max(excess(stats.reservedBytes, stats.limitBytes), groupOver))
      .set("largestAllocatableBytes", stats.largestAllocatableBytes)
      .set("liveBuffers", stats.liveBuffers)
      .set("slabs", stats.slabs)
      .set("stitches", stats.stitches)
      .set("driverCalls", stats.driverCalls)
      .set("outOfMemoryErrors", stats.outOfMemoryErrors)
      .set("tags", tagsOf(stats, env))
      .set("models", modelsOf(open, stats, env))
      .set("queue", open->queue().stats())
      .set("group", stats.group)
      .set("deviceFreeBytes", stats.deviceFreeBytes)
      .set("deviceTotalBytes", stats.deviceTotalBytes)
      .setOrNull("fault", stats.fault);
}

const Binding kBinding("stats", [](Exports& exports) {
  exports.add("stats", stats);
  exports.add("resetPeaks", [](const PoolRef& open) { open->pool().resetPeaks(); });
  exports.add("memoryMap", [](const PoolRef& open) { return open->pool().memoryMap(); });
  exports.add("validate", [](const PoolRef& open) { open->pool().validate(); });
});

}  // namespace
}  // namespace vrampool::addon
