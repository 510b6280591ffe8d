// One call into llama.cpp that may allocate. Outside one, ggml takes memory as it would without us.
#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "capi/address_pool.h"

namespace vrampool::ggml {

struct Work {
  /// Runs it on this thread.
  void run(const std::function<void()>& call);
  /// The one that this thread runs, or null.
  static Work* current();

  /// Whether the pool is on this GPU. It warns if the pool is on another.
  [[nodiscard]] bool isOnGpu(int ordinal) const;

  AddressPool& addresses;
  TagId tag;
  BudgetId budget;
  bool refusable;
  /// What llama.cpp is told is free on the pool's GPU. It splits a model's layers by such figures.
  std::optional<Size> freeBytes = std::nullopt;
  Size takenBytes = 0;  ///< Less what it has given back.
  std::exception_ptr refusal = nullptr;
};

}  // namespace vrampool::ggml
