// Registers pools with ONNX Runtime, for the rest of the process.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/managed_pool.h"

namespace vrampool::ort {

/// Thread-safe, and harmless when repeated. Throws Error(Config) if the pool has no real memory, or
/// if its device is served by another pool or under another tag. Gives the tag.
std::string attach(const std::shared_ptr<ManagedPool>& managed,
                   const std::optional<std::string>& tag, int logLevel);

}  // namespace vrampool::ort
