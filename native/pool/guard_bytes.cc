#include "pool/guard_bytes.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "pool/in_flight_use.h"
#include "pool/locked_pool.h"

namespace vrampool {
namespace {

constexpr std::uint8_t kGuard = 0xa5;
constexpr std::uint8_t kPoison = 0xff;

// Only another runtime's stream or a graph can make a buffer impossible to reach.
bool outOfReach(const Error& error) {
  return error.code() == ErrorCode::Config || error.code() == ErrorCode::Timeout ||
         error.code() == ErrorCode::InvalidArgument;
}

// Without a fence, any stream could still be reading the buffer, so it is not poisoned.
bool checkGuardAndPoison(PoolCore& pool, const InFlightUse& buffer, Size capacity) noexcept {
  if (capacity == 0) return true;
  std::array<std::uint8_t, kGuardBytes + kAlignment> guard{};
  const Size length = std::min<Size>(capacity - buffer.bytes(), guard.size());
  try {
    const Access access(buffer);
    Device& device = access.device();
    access.requireNoCapture();
    const bool fenced = access.foreign() || LockedPool(pool).fence();
    if (length > 0) {
      device.copyToHost(guard.data(), buffer.address() + buffer.bytes(), length, access.stream());
      access.finish();
    }
    if (fenced) device.fill(buffer.address(), kPoison, capacity, access.stream());
    access.finish();
  } catch (const std::exception&) {
    return true;
  }
  return std::all_of(guard.begin(), guard.begin() + length, [](auto b) { return b == kGuard; });
}

}  // namespace

void writeGuard(PoolCore& pool, Handle buffer, bool mayWait) {
  const InFlightUse use(pool, buffer);
  Size capacity = 0;
  {
    const LockedPool locked(pool);
    Block* block = locked->find(buffer);
    locked->unguarded.insert(block);
    if (!mayWait || locked->graphs.has(block)) return;
    capacity = block->size;
  }
  try {
    if (capacity > use.bytes()) {
      const Access access(use);
      access.requireNoCapture();
      access.device().fill(use.address() + use.bytes(), kGuard, capacity - use.bytes(),
                           access.stream());
      access.finish();
    }
  } catch (const Error& error) {
    if (!outOfReach(error)) throw;
    return;
  }
  const LockedPool locked(pool);
  locked->unguarded.erase(locked->find(buffer));
}

bool freeAndCheckGuard(PoolCore& pool, Handle buffer) {
  if (const LockedPool locked(pool); locked->unguarded.erase(locked->find(buffer)) != 0) {
    pool.drop(locked->find(buffer));
    return true;
  }
  std::optional<InFlightUse> use;
  try {
    use.emplace(pool, buffer);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Asleep) throw;
    const LockedPool locked(pool);
    pool.drop(locked->find(buffer));
    return true;
  }
  Size capacity = 0;
  std::string tag;
  {
    const LockedPool locked(pool);
    Block* block = locked->find(buffer);
    tag = locked->ledger.tagNames()[block->use.tag];
    const bool unshared = locked->arenaOf(*block).deferrals.anchorsOf(block) == 1;
    pool.drop(block);
    if (unshared && block->isDeferred()) capacity = block->size;
  }
  if (checkGuardAndPoison(pool, *use, capacity)) return true;
  pool.warn("Something wrote past the end of a buffer of " + std::to_string(use->bytes()) +
            " bytes" + (tag.empty() ? "" : " tagged " + quote(tag)) +
            ": its guard bytes had changed when it was freed.");
  return false;
}

}  // namespace vrampool
