// The function table of the C ABI.
#pragma once

#include "capi/address_pool.h"
#include "vrampool.h"

namespace vrampool {

const vrampool_api& apiTable();

/// Throws Error(Config) unless the pool's kind of memory is among the `usable` bits.
void requireUsable(AddressPool& pool, std::uint32_t usable);

}  // namespace vrampool
