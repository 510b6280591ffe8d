// Runs a function when a scope ends, by a return or by an exception.
#pragma once

#include <utility>

namespace vrampool {

/// The function must not throw.
template <class Function>
class ScopeExit {
 public:
  explicit ScopeExit(Function function) : function_(std::move(function)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() { function_(); }

 private:
  Function function_;
};

}  // namespace vrampool
