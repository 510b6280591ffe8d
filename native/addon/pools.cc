// Opening and closing pools, and what acts on a whole pool.
#include <algorithm>

#include "addon/async.h"
#include "addon/binding.h"
#include "addon/settings.h"
#include "runtime/shared_pools.h"
#include "runtime/warnings.h"

namespace vrampool::addon {
namespace {

/// An `OpenedPool` (lib/native/pools.ts). A shared pool keeps one id in an environment.
Napi::Value adopt(Napi::Env env, const std::shared_ptr<ManagedPool>& managed) {
  Environment& environment = Environment::of(env);
  auto& pools = environment.pools;
  auto place = std::find_if(pools.begin(), pools.end(), [&managed](const auto& open) {
    return open && open->managed() == managed;
  });
  if (place == pools.end()) {
    place = std::find(pools.begin() + 1, pools.end(), nullptr);
    if (place == pools.end()) place = pools.emplace(place);
    *place = std::make_shared<OpenPool>(environment, managed);
  }
  const auto id = place - pools.begin();
  return Fields(env)
      .set("id", id)
      .set("shared", managed->shared())
      .set("config", managed->settings())
      .set("device", managed->pool().deviceInfo());
}

Size bytesIn(const PoolRef& open, const std::string& sizeOrShare) {
  return parseSizeOrShare(sizeOrShare).of(open->pool().deviceInfo().totalBytes);
}

const Binding kBinding("pools", [](Exports& exports) {
  exports.add("create", [](const SettingsInput& input, Napi::Env env) {
    return adopt(env, std::make_shared<ManagedPool>(parseSettings(input, warnOnce)));
  });
  exports.add("openShared", [](const SettingsInput& input, Napi::Env env) {
    return adopt(env, input.options.empty() ? defaultPool(input) : sharedPool(input));
  });
  exports.add("initShared", [](const SettingsInput& input, Napi::Env env) {
    const auto open = [input] { return defaultPool(input); };
    return computeAsync(env, open, [env](const auto& managed) { return adopt(env, managed); });
  });
  exports.add("sharedBackend",
              [](const SettingsInput& input) { return backendName(defaultBackend(input)); });
  exports.add("sharedStrict", defaultIsStrict);
  exports.add("listen", [](const PoolRef& open, Napi::Object listener) {
    open->events().setListener(listener);
  });
  exports.add("close", [](std::size_t id, Napi::Env env) {
    const PoolRef& open = openPoolAt(Environment::of(env), id);
    open->managed()->requireClosable();
    open->leave();
    Environment::of(env).pools[id].reset();
  });
  exports.add("reserve", [](const PoolRef& open, const std::string& size) {
    open->pool().reserve(bytesIn(open, size));
  });
  exports.add("reserveAsync", [](const PoolRef& open, const std::string& size, Napi::Env env) {
    const Size bytes = bytesIn(open, size);
    return runAsync(env, [managed = open->managed(), bytes] { managed->pool().reserve(bytes); });
  });
  exports.add("limit", [](const PoolRef& open) { return open->pool().limit(); });
  exports.add("setLimit", [](const PoolRef& open, const std::string& size) {
    open->queue().setPoolLimit(bytesIn(open, size));
  });
  exports.add("setQueueLimit",
              [](const PoolRef& open, std::size_t waiters) { open->queue().setLimit(waiters); });
  exports.add("trim", [](const PoolRef& open) { return open->pool().trim(); });
  exports.add("withContext", [](const PoolRef& open, Napi::Value work) {
    open->pool().device()->withContext([&] { work.As<Napi::Function>().Call({}); });
  });
  exports.add("tag",
              [](const PoolRef& open, const std::string& name) { return open->pool().tag(name); });
  exports.add("setTagLimit", [](const PoolRef& open, const std::string& tag, Size bytes) {
    open->managed()->setTagLimit(tag, bytes);
  });
});

}  // namespace
}  // namespace vrampool::addon
