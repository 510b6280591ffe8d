// Moving a model's arena off the device and back, at the same addresses. Each function lets go of
// the lock.
#pragma once

#include "pool/visit.h"

namespace vrampool {

void putToSleep(Visit& visit, ModelId id);
/// False if the pool ran out of pages.
bool wakeUp(Visit& visit, Model& model, BudgetId budget);
void dropCopy(Visit& visit, Model& model);

}  // namespace vrampool
