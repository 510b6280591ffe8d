#include "addon/binding.h"
#include "addon/errors.h"
#include "addon/open_pool.h"
#include "addon/values.h"
#include "onnx/attach.h"
#include "onnx/runtime.h"

namespace vrampool::addon {
namespace {

Napi::Value libraryPath(const Napi::CallbackInfo& call) {
  return Napi::String::New(call.Env(), ort::Runtime::find().path());
}

void attach(const Napi::CallbackInfo& call) {
  const auto tag = call[1].IsUndefined() ? std::nullopt : std::optional(textOf(call[1]));
  ort::attach(managedPoolOf(call[0]), tag, static_cast<int>(wholeNumberOf(call[2])));
}

const Binding kBinding("onnx", [](Napi::Env /*env*/, Napi::Object exports) {
  exportFunction(exports, "libraryPath", libraryPath);
  exportFunction(exports, "attach", attach);
});

}  // namespace
}  // namespace vrampool::addon
