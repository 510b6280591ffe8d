// Carries a call's owner into node-llama-cpp's work on libuv's threads, for lib/adapters/llama.
#include <mutex>

#include "addon/async.h"
#include "addon/binding.h"
#include "base/scope_exit.h"
#include "capi/caller.h"
#include "ggml/buffers.h"
#include "ggml/imports.h"
#include "ggml/scratch.h"

namespace vrampool::addon {
namespace {

using SharedWork = std::shared_ptr<ggml::Work>;

constexpr const char* kAddon = "llama-addon.node";

/// For the asynchronous work that this thread's running call starts.
thread_local const SharedWork* starting = nullptr;

struct Carried {
  SharedWork work;
  napi_async_execute_callback execute;
  napi_async_complete_callback complete;
  void* data;
};

napi_status createAsyncWork(napi_env env, napi_value resource, napi_value name,
                            napi_async_execute_callback execute,
                            napi_async_complete_callback complete, void* data,
                            napi_async_work* result) {
  if (starting == nullptr) {
    return napi_create_async_work(env, resource, name, execute, complete, data, result);
  }
  const auto run = [](napi_env env, void* data) {
    const Carried& carried = *static_cast<Carried*>(data);
    carried.work->run([&] { carried.execute(env, carried.data); });
  };
  const auto end = [](napi_env env, napi_status status, void* data) {
    const std::unique_ptr<Carried> carried(static_cast<Carried*>(data));
    carried->complete(env, status, carried->data);
  };
  auto* const carried = new Carried{*starting, execute, complete, data};
  const napi_status status = napi_create_async_work(env, resource, name, run, end, carried, result);
  if (status != napi_ok) delete carried;
  return status;
}

std::string onlyLibrary(const std::string& name) {
  const std::vector<std::string> paths = ggml::librariesNamed(name);
  if (paths.size() == 1) return paths.front();
  throw Error(ErrorCode::Config,
              std::to_string(paths.size()) + " copies of " + name + " are loaded");
}

void attach(const PoolRef& open) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string base = onlyLibrary("libggml-base.so");
  if (open->pool().deviceInfo().backend == Backend::Cuda) {
    const std::string cuda = onlyLibrary("libggml-cuda.so");
    ggml::serveCudaBuffers(base, cuda);
    ggml::countScratch(cuda, open->pool());
  } else {
    ggml::serveCpuBuffers(base);
  }
  for (const std::string& addon : ggml::librariesNamed(kAddon)) {
    ggml::rebind(addon, "napi_create_async_work", reinterpret_cast<void*>(createAsyncWork));
  }
  AddressPool::of(open->managed());
}

ggml::Work workOf(const PoolRef& open, const std::string& tag, BudgetId budget, bool refusable) {
  AddressPool& addresses = AddressPool::of(open->managed());
  return {addresses, addresses.tag(tag), budget, refusable};
}

Fields start(const PoolRef& open, const std::string& tag, BudgetId budget, bool refusable,
             Napi::Value call, std::optional<Size> freeBytes) {
  const SharedWork work = std::make_shared<ggml::Work>(workOf(open, tag, budget, refusable));
  work->freeBytes = freeBytes;
  const Napi::Env env = call.Env();
  const auto outcome = [work](const Napi::CallbackInfo& info) -> Napi::Value {
    Fields fields(info.Env());
    if (work->refusal) fields.set("refusal", work->refusal);
    return fields.set("takenBytes", work->takenBytes);
  };
  starting = &work;
  const ScopeExit end([] { starting = nullptr; });
  const Napi::Value result = call.As<Napi::Function>().Call({});
  return Fields(env).set("result", result).set("outcome", Napi::Function::New(env, outcome));
}

const Binding kBinding("llama", [](Exports& exports) {
  exports.add("addons", [] { return ggml::librariesNamed(kAddon); });
  exports.add("attach", attach);
  exports.add("start", start);
  exports.add("noteFailure", [](const PoolRef& open) { const RuntimeCall failed(open->pool()); });
  exports.add("droppedScratch", [](const PoolRef& open, ModelId model) {
    return ggml::droppedScratch(open->pool(), model);
  });
  exports.add("restoreScratch", [](const PoolRef& open, const std::string& tag, BudgetId budget,
                                   Napi::Env env) {
    return runAsync(env, [work = workOf(open, tag, budget, false)] { ggml::restoreScratch(work); });
  });
});

}  // namespace
}  // namespace vrampool::addon
