#include "addon/settings.h"

#include "addon/binding.h"
#include "base/format.h"

namespace vrampool::addon {
namespace {

Pairs pairsOf(Napi::Value value) {
  Pairs pairs;
  for (const auto& pair : fromJs<std::vector<std::vector<std::string>>>(value)) {
    pairs.emplace_back(pair.at(0), pair.at(1));
  }
  return pairs;
}

std::string versionText(int major, int minor) {
  return major == 0 ? "" : std::to_string(major) + "." + std::to_string(minor);
}

Fields bytesByName(Napi::Env env, const LimitsByName& limits) {
  Fields table(env);
  for (const auto& [name, limit] : limits) table.define(name, limit.bytes);
  return table;
}

const Binding kBinding("size", [](Exports& exports) {
  exports.add("parse", [](const std::string& text) { return parseSize(text); });
  exports.add("format", formatSize);
});

}  // namespace

SettingsInput convert(Napi::Value value, To<SettingsInput> /*type*/) {
  const Napi::Object input = value.ToObject();
  return {pairsOf(input.Get("options")), pairsOf(input.Get("environment")),
          input.Get("flags").ToBoolean(), input.Get("clustered").ToBoolean()};
}

void describe(Fields& fields, const Settings& resolved) {
  fields.set("backend", backendName(resolved.backend.value_or(Backend::Host)))
      .set("device", resolved.device)
      .set("reserve", resolved.reserve.bytes)
      .set("limit", resolved.limit.value_or(SizeOrShare{}).bytes)
      .setOrNull("group", resolved.group)
      .setOrNull("maxSplitSize", resolved.maxSplitSize)
      .set("bucketsPerAlloc", resolved.bucketsPerAlloc)
      .set("layout", layoutName(resolved.layout))
      .set("pageSize", resolved.pageSize)
      .setOrNull("idleReleaseMs", resolved.idleReleaseMs)
      .setOrNull("trace", resolved.trace)
      .set("debug", resolved.debug)
      .set("deviceWaits", resolved.deviceWaits)
      .set("queueLimit", resolved.queueLimit)
      .set("tagLimits", bytesByName(fields.Env(), resolved.tagLimits))
      .set("modelLimits", bytesByName(fields.Env(), resolved.modelLimits))
      .set("modelPriorities", resolved.modelPriorities)
      .set("pinnedModels", resolved.pinnedModels)
      .setOrNull("waitTimeoutMs", resolved.waitTimeoutMs)
      .set("strict", resolved.strict)
      .set("log", resolved.log)
      .setOrNull("modelIdleMs", resolved.modelIdleMs)
      .set("sleepLimit", resolved.sleepLimit.value_or(0))
      .set("sleepDir", resolved.sleepDir);
}

void describe(Fields& fields, const DeviceInfo& device) {
  fields.set("backend", backendName(device.backend))
      .set("ordinal", device.ordinal)
      .set("name", device.name)
      .setOrNull("uuid", device.uuid)
      .set("totalBytes", device.totalBytes)
      .set("integrated", device.integrated)
      .setOrNull("cudaVersion",
                 versionText(device.driverVersion / 1000, device.driverVersion % 1000 / 10))
      .setOrNull("computeCapability", versionText(device.computeMajor, device.computeMinor));
}

}  // namespace vrampool::addon
