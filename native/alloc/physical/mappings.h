// Pages, each with an address at which to map or unmap it.
#pragma once

#include <vector>

#include "alloc/heap/page_table.h"

namespace vrampool {

struct Mapping {
  Address address;
  Page page;
};
using Mappings = std::vector<Mapping>;

/// All or none: false if the device has no room.
bool mapAll(Device& device, const Mappings& mappings);
void unmapAll(Device& device, const Mappings& mappings) noexcept;

}  // namespace vrampool
