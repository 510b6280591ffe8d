// Arguments and results. A reader throws Error(InvalidArgument) for a value of another kind.
#pragma once

#include <napi.h>

#include <cstdint>
#include <string>

namespace vrampool::addon {

/// A whole number from 0 to 2^53 - 1.
std::uint64_t wholeNumberOf(Napi::Value value);
/// A number that the addon gave out, such as a TagId. The pool judges whether it is still valid.
template <typename Id>
Id idOf(Napi::Value value) {
  return static_cast<Id>(wholeNumberOf(value));
}
std::string textOf(Napi::Value value);
Napi::Array arrayOf(Napi::Value value);

struct Bytes {
  std::uint8_t* data = nullptr;
  std::size_t size = 0;
};

/// The memory of a Uint8Array, valid only until JavaScript runs again.
Bytes bytesOf(Napi::Value value);

inline Napi::Value numberValue(Napi::Env env, std::uint64_t number) {
  return Napi::Number::New(env, static_cast<double>(number));
}

inline void append(Napi::Array array, Napi::Value item) { array.Set(array.Length(), item); }

/// Builds an object, field by field.
class Fields {
 public:
  explicit Fields(Napi::Env env) : object_(Napi::Object::New(env)) {}

  template <typename Value>
  Fields& set(const char* name, const Value& value) {
    object_.Set(name, value);
    return *this;
  }
  Fields& number(const char* name, std::uint64_t value) {
    return set(name, static_cast<double>(value));
  }
  /// Null for 0.
  Fields& numberOrNull(const char* name, std::uint64_t value) {
    return value == 0 ? set(name, object_.Env().Null()) : number(name, value);
  }
  /// Null for empty text.
  Fields& textOrNull(const char* name, const std::string& value) {
    return value.empty() ? set(name, object_.Env().Null()) : set(name, value);
  }
  [[nodiscard]] Napi::Object object() const { return object_; }

 private:
  Napi::Object object_;
};

}  // namespace vrampool::addon
