#include "addon/snapshot.h"

#include <algorithm>
#include <array>

#include "addon/values.h"

namespace vrampool::addon {
namespace {

constexpr std::size_t kNumbersPerExtent = 8;

// An object for each of a million buffers would take seconds to make through Node-API.
Napi::Value packExtents(Napi::Env env, const std::vector<Extent>& extents) {
  Napi::Float64Array packed = Napi::Float64Array::New(env, extents.size() * kNumbersPerExtent);
  double* out = packed.Data();
  for (const Extent& extent : extents) {
    const std::array<std::uint64_t, kNumbersPerExtent> numbers{
        extent.address,       extent.size,        extent.requestedBytes,
        extent.bufferAddress, extent.bufferBytes, static_cast<std::uint64_t>(extent.state),
        extent.stream,        extent.tag};
    out = std::copy(numbers.begin(), numbers.end(), out);
  }
  return packed;
}

}  // namespace

Napi::Object memoryMapValue(Napi::Env env, const MemoryMap& map) {
  const Napi::Array regions = Napi::Array::New(env);
  for (const Region& region : map.regions) {
    append(regions, Fields(env)
                        .number("address", region.address)
                        .number("size", region.size)
                        .set("extents", packExtents(env, region.extents))
                        .object());
  }
  const Napi::Array tagNames = Napi::Array::New(env);
  for (const std::string& name : map.tagNames) append(tagNames, Napi::String::New(env, name));
  return Fields(env).set("regions", regions).set("tagNames", tagNames).object();
}

}  // namespace vrampool::addon
