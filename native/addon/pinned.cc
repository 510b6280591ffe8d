// The native side of lib/tiers: pinned host memory, and copies between it and pool buffers.
#include <algorithm>
#include <utility>

#include "addon/async.h"
#include "addon/binding.h"
#include "addon/box.h"
#include "transfer/copy.h"
#include "transfer/pinned_memory.h"
#include "transfer/stream_mark.h"

namespace vrampool::addon {

template <typename T>
std::shared_ptr<T> convert(Napi::Value box, To<std::shared_ptr<T>> /*type*/) {
  return unboxed<T>(box, "store");
}

namespace {

using Memory = std::shared_ptr<PinnedMemory>;
using Mark = std::shared_ptr<StreamMark>;

Napi::Promise allocate(const PoolRef& open, Size bytes, Napi::Env env) {
  return computeAsync(
      env, [=, device = open->pool().device()] { return PinnedMemory::allocate(device, bytes); },
      [env](Memory memory) { return memory ? boxed(env, std::move(memory)) : env.Null(); });
}

Napi::Promise waitForKernels(const BufferRef& buffer, const std::optional<Mark>& mark,
                             Napi::Env env) {
  return runOnBuffer(env, buffer,
                     [mark, managed = buffer.open->managed()](const InFlightUse& inFlight) {
                       if (!mark) return managed->pool().synchronize();
                       (*mark)->waitThrough(Access(inFlight));
                     });
}

// For callers that have nobody to report a failure to.
void waitQuietly(Pool& pool) noexcept {
  for (int attempt = 0; attempt < 2; attempt++) {
    try {
      return pool.synchronize();
    } catch (const std::exception&) {
      continue;
    }
  }
}

// Hooks run newest first, so this one comes before the environment gives its buffers back.
Napi::Value drainAtThreadEnd(const PoolRef& open, Napi::Env env) {
  using Hook = std::shared_ptr<ManagedPool>;  // Emptied once it has run.
  const napi_cleanup_hook run = [](void* hook) {
    waitQuietly(std::exchange(*static_cast<Hook*>(hook), {})->pool());
  };
  const std::shared_ptr<Hook> hook(new Hook(open->managed()), [env, run](Hook* old) {
    if (*old) napi_remove_env_cleanup_hook(env, run, old);
    delete old;
  });
  napi_add_env_cleanup_hook(env, run, hook.get());
  return boxed(env, hook);
}

const Binding kBinding("pinned", [](Exports& exports) {
  exports.add("allocate", allocate);
  exports.add("waitForKernels", waitForKernels);
  exports.add("drainAtThreadEnd", drainAtThreadEnd);
  exports.add("release", [](Napi::Value box) { boxOf(box, "store").reset(); });
  // Freeing pinned memory may wait for the device.
  exports.add("releaseAsync", [](Napi::Value box, Napi::Env env) {
    return runAsync(
        env, [content = std::exchange(boxOf(box, "store"), {})]() mutable { content.reset(); });
  });
  exports.add("write", [](const Memory& to, Bytes from) {
    std::copy_n(from.data, from.size, to->range(0, from.size));
  });
  exports.add("read", [](const Memory& from, Size offset, Bytes to) {
    std::copy_n(from->range(offset, to.size), to.size, to.data);
  });
  exports.add("upload", [](const BufferRef& to, const Memory& from, Napi::Env env) {
    return runOnBuffer(env, to, [from](const InFlightUse& inFlight) { from->upload(inFlight); });
  });
  exports.add("download", [](const BufferRef& from, const Memory& to, Napi::Env env) {
    return runOnBuffer(env, from, [to](const InFlightUse& inFlight) { to->download(inFlight); });
  });
  exports.add("zero", [](const BufferRef& buffer, Napi::Env env) {
    return runOnBuffer(env, buffer, [](const InFlightUse& inFlight) {
      fillBuffer(inFlight, 0);
      Access(inFlight).finish();
    });
  });
  exports.add("createMark", [](const PoolRef& open, Napi::Env env) {
    return boxed(env, std::make_shared<StreamMark>(open->pool().device()));
  });
  exports.add("recordMark", [](const Mark& mark, const PoolRef& open, StreamId stream) {
    mark->record(open->pool().streamHandle(stream));
  });
  exports.add("waitForDevice", [](const PoolRef& open, bool quietly) {
    if (quietly) return waitQuietly(open->pool());
    open->pool().synchronize();
  });
  exports.add("explainShortage", [](const PoolRef& open, Size bytes, const std::string& tag) {
    return std::make_exception_ptr(open->pool().explainShortage({bytes, open->pool().tag(tag)}));
  });
});

}  // namespace
}  // namespace vrampool::addon
