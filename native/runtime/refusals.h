// The errors with which a queue ends a request.
#pragma once

#include "runtime/submission.h"
#include "scheduler/state.h"

namespace vrampool {

/// "transfer", "work" and so on, or null.
const char* causeName(Cause cause);

/// For any failure but a timeout, and a move's.
std::exception_ptr errorOf(Pool& pool, const Submission& submission,
                           const scheduler::Action& failure, std::size_t queueLimit) noexcept;
/// The OutOfMemory of a request that waits for room, or null if it waits for something else.
std::exception_ptr shortageOf(Pool& pool, const Submission& submission, Cause cause,
                              const scheduler::State& state, scheduler::Bytes loadNeeds) noexcept;

}  // namespace vrampool
