// Pointers as bigints, and exceptions as JavaScript errors, for the tests' addons.
#pragma once

#include <napi.h>

#include <stdexcept>

inline void* pointerOf(Napi::Value value) {
  bool lossless = false;
  return reinterpret_cast<void*>(value.As<Napi::BigInt>().Uint64Value(&lossless));
}

inline Napi::Value pointerValue(Napi::Env env, void* pointer) {
  return Napi::BigInt::New(env, reinterpret_cast<std::uint64_t>(pointer));
}

template <typename Function>
void define(Napi::Object exports, const char* name, Function function) {
  exports[name] = Napi::Function::New(exports.Env(), [function](const Napi::CallbackInfo& call) {
    try {
      return function(call);
    } catch (const std::runtime_error& error) {
      throw Napi::Error::New(call.Env(), error.what());
    }
  });
}
