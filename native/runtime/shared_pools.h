// The process-wide pools, one for each device. They are never closed or destroyed, because other
// runtimes still free into them while the process exits.
#pragma once

#include <memory>

#include "runtime/managed_pool.h"

namespace vrampool {

/// The shared pool of the device that `input` names, opened from `input` by the first call that
/// succeeds. A later call throws Error(Config) if one of its options conflicts with the open pool.
std::shared_ptr<ManagedPool> sharedPool(const SettingsInput& input);

/// The same, but an `input` that names no device means the device of this function's first success.
std::shared_ptr<ManagedPool> defaultPool(SettingsInput input);

/// The backend that defaultPool() has or would have. It creates no context on a GPU, but throws
/// if the settings name one that is not there.
Backend defaultBackend(const SettingsInput& input);
/// Its `strict`. This opens nothing either.
bool defaultIsStrict(const SettingsInput& input);

/// This process's `environ`.
Pairs processEnvironment();

}  // namespace vrampool
