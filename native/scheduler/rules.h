// The rules that decide() applies. Each group has a file of its own.
#pragma once

#include "scheduler/pass.h"

namespace vrampool::scheduler {

// turns.cc: the order of the heads, and who may pass.

Rank rankOf(const Pass& pass, const Waiter& waiter);
/// Whether a waiter that fits may start although an earlier one holds the line or gathers room.
bool mayPass(const Pass& pass, const Waiter& waiter, const Rank& rank, Bytes need);

// patience.cc: waits that nobody has promised to end.

Effect awaitFrees(Pass& pass, Waiter& waiter, const Rank& rank, const Assessment& found);
/// Puts a stalled waiter back in line once it could be served, or lets it give up.
Effect reviewStalled(Pass& pass);

// commands.cc: requests that ask for no budget.

Effect considerCommand(Pass& pass, Waiter& waiter, const Rank& rank);
Effect considerUse(Pass& pass, Waiter& waiter, const Rank& rank);
Effect considerRoom(Pass& pass, Waiter& waiter, const Rank& rank);
/// Gives back what the members hold beyond the limit.
Effect repay(Pass& pass);

// deadlock.cc

/// Whether the waiter could not be served even if all work but that around it ended.
bool waitsOnItself(const Pass& pass, const Waiter& waiter, const Assessment& found);
/// Where all running work waits, the youngest nested waiter fails.
Effect breakDeadlock(Pass& pass);

// newcomers.cc

/// Fails the new and the expired waiters that may not wait, and counts the others.
Effect decideNewcomers(Pass& pass);

}  // namespace vrampool::scheduler
