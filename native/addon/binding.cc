#include "addon/binding.h"

#include "addon/environment.h"

namespace vrampool::addon {
namespace {

const Binding*& firstBinding() noexcept {
  static const Binding* first = nullptr;
  return first;
}

}  // namespace

Binding::Binding(const char* name, Init init) noexcept
    : name_(name), init_(init), next_(firstBinding()) {
  firstBinding() = this;
}

Napi::Object Binding::initAll(Napi::Env env, Napi::Object exports) {
  Environment::install(env);
  for (const Binding* binding = firstBinding(); binding != nullptr; binding = binding->next_) {
    const Napi::Object part = Napi::Object::New(env);
    binding->init_(env, part);
    exports.Set(binding->name_, part);
  }
  return exports;
}

}  // namespace vrampool::addon

namespace {
Napi::Object initModule(Napi::Env env, Napi::Object exports) {
  return vrampool::addon::Binding::initAll(env, exports);
}
}  // namespace

NODE_API_MODULE(vrampool, initModule)
