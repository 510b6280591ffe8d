// Statistics, and the figures behind an out-of-memory error. The device's free bytes are an
// argument, since they are not asked for under the lock.
#pragma once

#include "pool/core.h"
#include "pool/stats.h"

namespace vrampool {

std::vector<ModelStats> modelStats(const Parts& parts);
Stats statsOf(PoolCore& pool, Size deviceFree);

Shortage shortageOf(PoolCore& pool, Size bytes, const Account& account, Size deviceFree,
                    bool mappingRefused = false);
/// Counts the error, tells the listeners and throws it.
[[noreturn]] void refuse(PoolCore& pool, const Shortage& shortage);

}  // namespace vrampool
