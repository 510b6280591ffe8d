// Values on their way between JavaScript and C++, converted by their C++ type.
#pragma once

#include <napi.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "addon/errors.h"

namespace vrampool::addon {

/// Throws Error(InvalidArgument) unless `met`.
void expect(bool met, const char* kind);
/// From 0 to 2^53 - 1.
std::uint64_t wholeNumberOf(Napi::Value value);

/// Picks an overload of convert(). Any file may add one for a type of its own.
template <typename T>
struct To {};

/// Throws Error(InvalidArgument) for a value of another kind. The pool judges whether a number that
/// the addon gave out, such as a TagId, is still valid.
template <typename T>
T fromJs(Napi::Value value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.ToBoolean();
  } else if constexpr (std::is_same_v<T, int>) {
    expect(value.IsNumber(), "a number");
    return value.As<Napi::Number>().Int32Value();
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(wholeNumberOf(value));
  } else if constexpr (std::is_base_of_v<Napi::Value, T>) {
    return value.As<T>();
  } else {
    return convert(value, To<T>{});
  }
}

/// The memory of a Uint8Array, valid only until JavaScript runs again.
struct Bytes {
  std::uint8_t* data = nullptr;
  std::size_t size = 0;
};

Bytes convert(Napi::Value value, To<Bytes> /*type*/);
std::string convert(Napi::Value value, To<std::string> /*type*/);

/// So a function that needs its environment names it as a last parameter, which no caller passes.
inline Napi::Env convert(Napi::Value value, To<Napi::Env> /*type*/) { return value.Env(); }

template <typename T>
std::optional<T> convert(Napi::Value value, To<std::optional<T>> /*type*/) {
  if (value.IsUndefined() || value.IsNull()) return std::nullopt;
  return fromJs<T>(value);
}

template <typename T>
std::vector<T> convert(Napi::Value value, To<std::vector<T>> /*type*/) {
  expect(value.IsArray(), "an array");
  const auto array = value.As<Napi::Array>();
  std::vector<T> items(array.Length());
  for (std::uint32_t i = 0; i < items.size(); ++i) items[i] = fromJs<T>(array.Get(i));
  return items;
}

template <typename T>
Napi::Value toJs(Napi::Env env, const T& value);

template <typename T>
Napi::Value toJs(Napi::Env env, const std::vector<T>& items) {
  const Napi::Array array = Napi::Array::New(env);
  for (std::uint32_t i = 0; i < items.size(); ++i) array.Set(i, toJs(env, items[i]));
  return array;
}

template <typename T>
Napi::Value toJs(Napi::Env env, const std::optional<T>& value) {
  return value ? toJs(env, *value) : env.Null();
}

/// Builds an object, field by field.
class Fields : public Napi::Object {
 public:
  explicit Fields(Napi::Env env) : Napi::Object(New(env)) {}

  template <typename T>
  Fields& set(const char* name, const T& value) {
    Set(name, toJs(Env(), value));
    return *this;
  }
  /// For a name that a user chose, which may be __proto__.
  template <typename T>
  void define(const std::string& name, const T& value) {
    DefineProperty(Napi::PropertyDescriptor::Value(Napi::String::New(Env(), name),
                                                   toJs(Env(), value), napi_default_jsproperty));
  }
  /// Null for 0 and for empty text.
  template <typename T>
  Fields& setOrNull(const char* name, const T& value) {
    return value == T{} ? set(name, Env().Null()) : set(name, value);
  }
};

template <typename T>
void describe(Fields& fields, const std::map<std::string, T>& table) {
  for (const auto& [name, value] : table) fields.define(name, value);
}

/// A struct becomes the object that its overload of describe() fills. Any file may add one.
template <typename T>
Napi::Value toJs(Napi::Env env, const T& value) {
  if constexpr (std::is_same_v<T, std::exception_ptr>) {
    return errorValue(env, value);
  } else if constexpr (std::is_scalar_v<T> || std::is_convertible_v<T, std::string> ||
                       std::is_base_of_v<Napi::Value, T>) {
    return Napi::Value::From(env, value);
  } else {
    Fields fields(env);
    describe(fields, value);
    return fields;
  }
}

}  // namespace vrampool::addon
