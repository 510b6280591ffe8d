#include "addon/binding.h"
#include "addon/errors.h"
#include "addon/open_pool.h"

namespace vrampool::addon {
namespace {

Napi::Value streamValue(Napi::Env env, const Pool& pool, StreamId stream) {
  return Fields(env)
      .set("id", stream)
      .set("handle", Napi::BigInt::New(env, pool.streamHandle(stream)))
      .object();
}

Napi::Value create(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  return streamValue(info.Env(), open->pool(), open->pool().createStream(open->holder()));
}

Napi::Value adopt(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenPool> open = openPoolOf(info[0]);
  bool lossless = false;
  const StreamHandle handle = info[1].As<Napi::BigInt>().Uint64Value(&lossless);
  return streamValue(info.Env(), open->pool(), open->pool().adoptStream(handle, open->holder()));
}

void synchronize(const Napi::CallbackInfo& info) {
  openPoolOf(info[0])->pool().synchronizeStream(idOf<StreamId>(info[1]));
}

void closeStream(const Napi::CallbackInfo& info) {
  openPoolOf(info[0])->queue().closeStream(idOf<StreamId>(info[1]));
}

const Binding kBinding("streams", [](Napi::Env /*env*/, Napi::Object exports) {
  exportFunction(exports, "create", create);
  exportFunction(exports, "adopt", adopt);
  exportFunction(exports, "synchronize", synchronize);
  exportFunction(exports, "close", closeStream);
});

}  // namespace
}  // namespace vrampool::addon
