// A pool's ways to allocate: the cache hit, and the slow path that follows it.
#include <deque>
#include <map>

#include "pool/buffers.h"
#include "pool/pending_allocation.h"
#include "pool/pool.h"

namespace vrampool {
namespace {

enum class OnShortage : std::uint8_t { Throw, GiveNothing };

/// The fast path. It gives a false Allocation for a miss and for anything unusual, which allocate()
/// then serves or refuses.
[[gnu::always_inline]] inline Allocation allocateFromCache(PoolCore& core, const Request& request) {
  const LockedPool locked(core);
  if (core.setup().config().debug || request.bytes - 1 >= kMaxLimit) return {};
  Parts& parts = *locked;
  if (parts.device->faulted() || !parts.ledger.hasTag(request.tag)) return {};
  const Size size = roundUp(request.bytes, kAlignment);
  if (parts.quota.divided()) {
    if (request.budget != kNoBudget || !parts.quota.admits(size, {request.tag})) return {};
  }
  Stream& stream = parts.streams.open(request.stream);
  if (request.stream != kDefaultStream && parts.graphs.suspects(stream)) return {};
  Block* block = parts.arenas.shared().hit(stream, size);
  if (block == nullptr) return {};
  parts.arenas.shared().makePending(block, stream);
  return Buffers(parts).commit(block, request, request.tag);
}

Allocation allocateLocked(PoolCore& core, const Request& request, OnShortage onShortage,
                          const ForeignStream* foreign) {
  LockedPool locked(core);
  locked->ledger.requireTag(request.tag);
  PendingAllocation pending(locked, request, foreign);
  const auto served = [&] {
    return pending.findMemory(core.guardBytes().padding()) && pending.admitted();
  };

  // 1. During a graph capture, a buffer that the capture has freed.
  if (const Allocation again = pending.reuseInCapture()) return again;

  // 2. The pool's own memory: the budget's reservation, the cache, growth, and other arenas.
  if (served()) return pending.commit();

  // 3. What idle models and the other members of a group give up, for as long as they have more.
  const bool trying = onShortage == OnShortage::GiveNothing;
  const Shortfall::For purpose = trying ? Shortfall::For::Try : Shortfall::For::Allocation;
  while (const std::optional<Size> bytes = pending.shortfall()) {
    if (!locked.reclaim({purpose, *bytes})) break;
    if (served()) return pending.commit();
  }
  if (trying) return {};

  // 4. Memory above the limit, for a caller that would abort if it were refused.
  if (request.mayOverdraw) locked.overdraw(pending.size());

  // 5. A refusal. Asking the device for its figures lets go of the lock, so the request has one
  // more try, and the error describes the very moment at which that failed.
  const Report report(locked);
  if (served()) return pending.commit();
  pending.refuse(report);
}

bool admitsAll(const Quota& quota, const std::deque<PendingAllocation>& all) {
  std::map<TagId, Size> byTag;
  Size total = 0;
  for (const PendingAllocation& one : all) {
    const Account& account = one.account();
    if (one.size() > 0 && !quota.tagAdmits(byTag[account.tag] += one.size(), account)) return false;
    total = roundRequest(total + one.size());
  }
  const Account& account = all.front().account();
  return total <= quota.roomFor(account.payer) && quota.modelAdmits(total, account);
}

std::optional<std::vector<Allocation>> allocateAllLocked(PoolCore& core,
                                                         const std::vector<Request>& requests,
                                                         Blocking blocking) {
  LockedPool locked(core, blocking);
  if (core.guardBytes().waitsForDevice()) locked.allowance().beforeWaiting();
  std::vector<Allocation> buffers;
  if (requests.empty()) return buffers;
  buffers.reserve(requests.size());
  std::deque<PendingAllocation> all;
  for (const Request& request : requests) {
    locked->ledger.requireTag(request.tag);
    all.emplace_back(locked, request, nullptr);
  }
  if (!admitsAll(locked->quota, all)) return std::nullopt;
  for (PendingAllocation& one : all) {
    if (!one.findMemory(core.guardBytes().padding())) return std::nullopt;
  }
  // Finding memory lets go of the lock, so the quota is asked again.
  if (!admitsAll(locked->quota, all)) return std::nullopt;
  for (PendingAllocation& one : all) buffers.push_back(one.commit());
  return buffers;
}

// It is kept out of the flattened callers, so that their hit stays short.
[[gnu::noinline]] Allocation allocate(PoolCore& core, const Request& request, OnShortage onShortage,
                                      const ForeignStream* foreign = nullptr) {
  const Allocation buffer = allocateLocked(core, request, onShortage, foreign);
  // A caller that cannot be refused may be capturing, which a wait for its stream would spoil.
  const bool mayWait = !request.mayOverdraw || !core.guardBytes().waitsForDevice();
  if (buffer) core.guardBytes().write(&buffer, 1, mayWait);
  return buffer;
}

}  // namespace

[[gnu::flatten]] Allocation Pool::alloc(const Request& request) {
  const Allocation cached = allocateFromCache(*core_, request);
  return cached ? cached : allocate(*core_, request, OnShortage::Throw);
}

[[gnu::flatten]] Allocation Pool::tryAlloc(const Request& request) {
  const Allocation cached = allocateFromCache(*core_, request);
  return cached ? cached : allocate(*core_, request, OnShortage::GiveNothing);
}

Allocation Pool::allocOnForeignStream(const Request& request, std::optional<StreamHandle> stream) {
  return allocate(*core_, request, OnShortage::Throw, &stream);
}

Allocation Pool::allocExternal(Request request, Source source) {
  request.source = source;
  return allocate(*core_, request, OnShortage::Throw);
}

std::optional<std::vector<Allocation>> Pool::tryAllocAll(const std::vector<Request>& requests,
                                                         Blocking blocking) {
  auto buffers = allocateAllLocked(*core_, requests, blocking);
  if (buffers) core_->guardBytes().write(buffers->data(), buffers->size(), true);
  return buffers;
}

}  // namespace vrampool
