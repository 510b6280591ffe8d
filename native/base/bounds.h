// The native check that a copy stays inside its memory.
#pragma once

#include <string>

#include "base/error.h"
#include "base/types.h"

namespace vrampool {

/// Throws Error(InvalidArgument) unless `bytes` from `offset` lie within the `size` of `what`.
inline void requireRange(Size offset, Size bytes, Size size, const char* what = "a buffer") {
  if (offset <= size && bytes <= size - offset) return;
  throw Error(ErrorCode::InvalidArgument,
              "A copy of " + std::to_string(bytes) + " bytes at offset " + std::to_string(offset) +
                  " is out of bounds for " + what + " of " + std::to_string(size) + " bytes.");
}

}  // namespace vrampool
