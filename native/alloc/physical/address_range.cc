#include "alloc/physical/address_range.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace vrampool {

// Twice the limit lets an arena grow in one piece after trimming has left unmapped ranges.
AddressRange::AddressRange(Device& device, Size limit, Size pageSize) : device_(&device) {
  const Size whole = roundDown(std::min(device.info().totalBytes, kMaxLimit), pageSize);
  for (const Size size : {std::max(whole, 2 * limit), 2 * limit, limit}) {
    if (std::exchange(size_, size) == size) continue;
    address_ = device.reserveAddresses(size).value_or(0);
    if (address_ != 0) return;
  }
  throw Error(ErrorCode::Driver, "the device refused " + formatSize(limit) + " of addresses");
}

}  // namespace vrampool
