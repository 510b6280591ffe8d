// Figures as messages show them.
#pragma once

#include <string>

#include "core/types.h"

namespace vrampool {

/// Binary units with at most two decimals: "512 B", "48 MiB", "2.51 GiB".
std::string formatSize(Size bytes);

}  // namespace vrampool
