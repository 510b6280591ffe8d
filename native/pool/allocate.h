// The slow path: every allocation but a plain cache hit. Both functions take the pool's lock.
#pragma once

#include <optional>
#include <vector>

#include "pool/pending_allocation.h"

namespace vrampool {

enum class OnShortage : std::uint8_t { Throw, GiveNothing };

Allocation allocate(PoolCore& core, const Request& request, OnShortage onShortage,
                    const ForeignStream* foreign = nullptr);

/// All of the buffers or none, from the pool's own memory.
std::optional<std::vector<Allocation>> allocateAll(PoolCore& core,
                                                   const std::vector<Request>& requests,
                                                   Blocking blocking);

}  // namespace vrampool
