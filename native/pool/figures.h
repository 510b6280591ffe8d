// Statistics, and the figures behind an out-of-memory error. The device's free bytes are an
// argument, since they are not asked for under the lock.
#pragma once

#include "pool/state.h"
#include "pool/stats.h"

namespace vrampool {

std::vector<ModelStats> modelStats(const Parts& parts);
Stats statsOf(PoolState& pool, Size deviceFree);

Shortage shortageOf(PoolState& pool, Size bytes, const Account& account, Size deviceFree,
                    bool mappingRefused = false);
/// Counts the error, tells the listeners and throws it.
[[noreturn]] void refuse(PoolState& pool, const Shortage& shortage);

}  // namespace vrampool
