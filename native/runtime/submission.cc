#include "runtime/submission.h"

#include <algorithm>
#include <utility>

namespace vrampool {

Size Submission::totalBytes() const {
  Size total = 0;
  for (const Size bytes : sizes) {
    // No pool has this much, and adding on could wrap round.
    if (bytes > kMaxLimit || total > kMaxLimit) return std::max(bytes, total);
    total += roundUp(bytes, kAlignment);
  }
  return total;
}

BudgetRequest Submission::budgetOf(Size bytes) const {
  if (!request.isLease()) return {bytes, request.tag, request.owner, within};
  const BudgetKind kind = request.resident ? BudgetKind::ResidentLease : BudgetKind::Lease;
  return {bytes, request.tag, request.owner, within, kind, request.evictable};
}

bool tryToGrant(Pool& pool, const Submission& submission, Size bytes, Blocking blocking,
                Outcome& outcome) {
  const scheduler::Request& asked = submission.request;
  if (asked.kind != Kind::Buffers) {
    BudgetRequest request = submission.budgetOf(bytes);
    outcome.budget = pool.tryOpenBudget(request, blocking);
    request.borrows = request.kind == BudgetKind::Lease && request.within != kNoBudget;
    if (outcome.budget == kNoBudget && request.borrows)
      outcome.budget = pool.tryOpenBudget(request, blocking);
    return outcome.budget != kNoBudget;
  }
  std::vector<Request> requests;
  requests.reserve(submission.sizes.size());
  for (const Size size : submission.sizes) {
    requests.push_back({size, submission.stream, asked.tag, asked.owner, submission.within});
  }
  auto buffers = pool.tryAllocAll(requests, blocking);
  if (buffers) outcome.buffers = std::move(*buffers);
  return buffers.has_value();
}

Allocation tryAllocAtOnce(Pool& pool, const Request& request) {
  try {
    const auto buffers = pool.tryAllocAll({request}, Blocking::Never);
    return buffers ? buffers->front() : Allocation{};
  } catch (const WouldBlock&) {
    return {};
  }
}

void giveBack(Pool& pool, const Outcome& outcome) noexcept {
  if (outcome.budget != kNoBudget) pool.releaseBudget(outcome.budget);
  for (const Allocation& buffer : outcome.buffers) {
    try {
      pool.free(buffer.handle);
    } catch (const std::exception&) {
      continue;  // The pool has closed, and took it back.
    }
  }
}

}  // namespace vrampool
