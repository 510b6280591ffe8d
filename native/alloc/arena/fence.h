// Waits on the host for the work that keeps freed memory from being reused.
#pragma once

#include <memory>

#include "alloc/physical/driver_operation.h"
#include "alloc/streams/streams.h"

namespace vrampool {

/// Waits for all work so far on the streams that can be asked. Null if those have none.
std::unique_ptr<DriverOperation> waitForKnownStreams(Streams& streams);

/// Waits for the whole device, which completes every stream but spoils any graph capture that the
/// pool does not know of. Null if it is not allowed; a refusal later on takes the allowance away.
std::unique_ptr<DriverOperation> waitForDevice(Streams& streams, Allowance& allowance);

/// Waits for those streams up to their last stamps, unless a wait for the device is harmless, or is
/// the last resort and could free more.
std::unique_ptr<DriverOperation> waitForFrees(Streams& streams, Allowance& allowance,
                                              bool lastResort);

}  // namespace vrampool
