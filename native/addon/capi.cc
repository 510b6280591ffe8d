// Hands the C ABI's table to other addons.
#include <dlfcn.h>

#include "addon/binding.h"
#include "addon/errors.h"
#include "capi/api.h"
#include "vrampool_node.h"

namespace vrampool::addon {
namespace {

Napi::Value table(const Napi::CallbackInfo& call) {
  const auto external =
      Napi::External<vrampool_api>::New(call.Env(), const_cast<vrampool_api*>(&apiTable()));
  external.TypeTag(&vrampool_api_type_tag);
  return external;
}

Napi::Value addonPath(const Napi::CallbackInfo& call) {
  Dl_info location{};
  dladdr(&apiTable(), &location);
  return Napi::String::New(call.Env(), location.dli_fname);
}

const Binding kBinding("capi", [](Napi::Env /*env*/, Napi::Object exports) {
  exportFunction(exports, "table", table);
  exportFunction(exports, "addonPath", addonPath);
});

}  // namespace
}  // namespace vrampool::addon
