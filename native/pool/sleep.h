// Moving a model's arena off the device and back, at the same addresses. Each function lets go of
// the lock.
#pragma once

#include "pool/locked_pool.h"

namespace vrampool {

void putToSleep(LockedPool& locked, ModelId id);
/// False if the pool ran out of pages.
bool wakeUp(LockedPool& locked, Model& model, BudgetId budget);
void dropCopy(LockedPool& locked, Model& model);

}  // namespace vrampool
