// Every allocation but a plain cache hit.
#pragma once

#include <optional>
#include <vector>

#include "pool/locked_pool.h"

namespace vrampool {

enum class OnShortage : std::uint8_t { Throw, GiveNothing };

/// `foreign` points to the caller's handle for another runtime's stream.
Allocation allocate(LockedPool& locked, const Request& request, OnShortage onShortage,
                    const std::optional<StreamHandle>* foreign = nullptr);

std::optional<std::vector<Allocation>> allocateAll(LockedPool& locked,
                                                   const std::vector<Request>& requests);

}  // namespace vrampool
