#include "addon/binding.h"
#include "addon/open_pool.h"

namespace vrampool::addon {
namespace {

Fields streamValue(Napi::Env env, const Pool& pool, StreamId stream) {
  return Fields(env)
      .set("id", stream)
      .set("handle", Napi::BigInt::New(env, pool.streamHandle(stream)));
}

const Binding kBinding("streams", [](Exports& exports) {
  exports.add("create", [](const PoolRef& open, Napi::Env env) {
    return streamValue(env, open->pool(), open->pool().createStream(open->owner()));
  });
  exports.add("adopt", [](const PoolRef& open, Napi::BigInt handle, Napi::Env env) {
    bool lossless = false;
    const StreamId stream = open->pool().adoptStream(handle.Uint64Value(&lossless), open->owner());
    return streamValue(env, open->pool(), stream);
  });
  exports.add("synchronize",
              [](const PoolRef& open, StreamId id) { open->pool().synchronizeStream(id); });
  exports.add("synchronizeAll", [](const PoolRef& open) { open->pool().synchronize(); });
  exports.add("beginCapture", [](const PoolRef& open, StreamId id) {
    return open->pool().beginCapture(open->pool().streamHandle(id), open->owner());
  });
  exports.add("endCapture",
              [](const PoolRef& open, GraphId graph) { open->pool().endCapture(graph); });
  exports.add("releaseGraph",
              [](const PoolRef& open, GraphId graph) { open->pool().releaseGraph(graph); });
  exports.add("close", [](const PoolRef& open, StreamId id) { open->queue().closeStream(id); });
});

}  // namespace
}  // namespace vrampool::addon
