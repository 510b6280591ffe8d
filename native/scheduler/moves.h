// The actions that begin something, each with the change of state that goes with it.
#pragma once

#include "scheduler/state.h"

namespace vrampool::scheduler {

/// How long a lease of unknown size keeps others like it waiting.
constexpr Bytes kProbeMs = 500;

/// The work that it is to become counts as running from now on, so that its model stays.
void grant(State& state, Waiter& waiter, Actions& actions);
void fail(State& state, const Waiter& waiter, Failure failure, Actions& actions, Bytes need = 0);
/// Loads the waiter's model, or restores `atMost` of it.
void bringIn(State& state, Waiter& waiter, Bytes atMost, Actions& actions);
/// `forOwn` is the request of this member that will take the pages, or 0.
void evict(State& state, EvictableId id, Bytes bytes, Ticket forOwn, Actions& actions);
void unload(State& state, EvictableId id, const Rank& rank, Actions& actions);
void clear(State& state, EvictableId id, Actions& actions);

}  // namespace vrampool::scheduler
