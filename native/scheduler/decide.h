// The rules of who starts, who waits, who leaves and who fails.
#pragma once

#include "scheduler/state.h"

namespace vrampool::scheduler {

/// State::memory must be up to date. It stops at the first action that changes the figures, and
/// then asks for new ones.
void decide(State& state, Actions& actions);

}  // namespace vrampool::scheduler
