// Redirects the calls that a loaded library makes to another.
#pragma once

#include <string>
#include <vector>

namespace vrampool::ggml {

/// The paths of the loaded libraries with this file name, in the order of loading.
std::vector<std::string> librariesNamed(const std::string& name);

/// What the library means by a symbol, or null. The library stays loaded from then on.
void* symbolOf(const std::string& path, const char* symbol);

/// Points the library's import slots at `hook`. Throws Error(Config) if it has none.
void rebind(const std::string& path, const char* symbol, void* hook);

/// The same, after setting `original` unless it is set. Calls must not overlap.
template <class Function>
void rebind(const std::string& path, const char* symbol, Function* hook, Function*& original) {
  if (original == nullptr) original = reinterpret_cast<Function*>(symbolOf(path, symbol));
  rebind(path, symbol, reinterpret_cast<void*>(hook));
}

}  // namespace vrampool::ggml
