// How a file of the addon adds its functions to the module.
#pragma once

#include <napi.h>

namespace vrampool::addon {

/// Define one at namespace scope. In each Node environment, `init` fills `exports[name]`.
class Binding {
 public:
  using Init = void (*)(Napi::Env env, Napi::Object exports);

  Binding(const char* name, Init init) noexcept;
  static Napi::Object initAll(Napi::Env env, Napi::Object exports);

 private:
  const char* name_;
  Init init_;
  const Binding* next_;
};

}  // namespace vrampool::addon
