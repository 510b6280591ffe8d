#pragma once

#include <functional>
#include <vector>

namespace bench {

/// Runs `work` in a child process and gives its numbers, or none if it throws Exhausted. Any
/// other failure throws, so that a crash is never taken for a lack of memory.
std::vector<double> isolated(const std::function<std::vector<double>()>& work);

}  // namespace bench
