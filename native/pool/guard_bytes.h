// Guard bytes and poison, for the `debug` setting.
#pragma once

#include "pool/core.h"

namespace vrampool {

/// At least this many bytes follow a buffer, if the limit has room for them.
constexpr Size kGuardBytes = 64;

inline bool checksGuards(const PoolCore& pool) {
  return pool.config.debug && pool.info.backend != Backend::Simulated;
}

/// Neither of these is called with the lock.
void writeGuard(PoolCore& pool, Handle buffer, bool mayWait);

/// Frees the buffer. Unless a copy still needs it, waits for all queued work, then fills the block
/// with 0xff, which every floating-point type reads as NaN. False, with a warning, if the guard had
/// been overwritten. A failing device leaves the check and the poison undone.
bool freeAndCheckGuard(PoolCore& pool, Handle buffer);

}  // namespace vrampool
