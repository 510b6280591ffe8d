#include "admission/demand.h"

#include <algorithm>
#include <utility>

namespace vrampool {

Size Demand::totalBytes() const {
  Size total = 0;
  for (const Size bytes : sizes) {
    // No pool has this much, and adding on could wrap round.
    if (bytes > kMaxLimit || total > kMaxLimit) return std::max(bytes, total);
    total += roundUp(bytes, kAlignment);
  }
  return total;
}

BudgetRequest Demand::asRequest(OwnerId owner) const {
  const BudgetKind kind = want == Want::Lease           ? BudgetKind::Lease
                          : want == Want::ResidentLease ? BudgetKind::ResidentLease
                                                        : BudgetKind::Admit;
  return {totalBytes(), tag, owner, within, kind, model};
}

bool tryToGrant(Pool& pool, const Demand& demand, OwnerId owner, Blocking blocking,
                Outcome& outcome) {
  if (demand.want != Want::Buffers) {
    BudgetRequest request = demand.asRequest(owner);
    outcome.budget = pool.tryOpenBudget(request, blocking);
    request.borrows = demand.want == Want::Lease && demand.within != kNoBudget;
    if (outcome.budget == kNoBudget && request.borrows)
      outcome.budget = pool.tryOpenBudget(request, blocking);
    return outcome.budget != kNoBudget;
  }
  std::vector<Request> requests;
  requests.reserve(demand.sizes.size());
  for (const Size bytes : demand.sizes) {
    requests.push_back({bytes, demand.stream, demand.tag, owner, demand.within});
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
