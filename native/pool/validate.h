// The invariants of a pool.
#pragma once

#include "pool/core.h"

namespace vrampool {

/// Throws std::logic_error naming the first that is broken.
void validateParts(Parts& parts);

}  // namespace vrampool
