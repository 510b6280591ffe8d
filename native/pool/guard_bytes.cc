#include "pool/guard_bytes.h"

#include <algorithm>
#include <array>

#include "pool/buffers.h"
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

}  // namespace

void GuardBytes::write(const Allocation* buffers, std::size_t count, bool mayWait) {
  if (!enabled_) return;
  try {
    for (std::size_t i = 0; i < count; i++) writeOne(buffers[i].handle, mayWait);
  } catch (...) {
    const LockedPool locked(core_);
    Buffers all(*locked);
    for (std::size_t i = 0; i < count; i++) all.free(all.find(buffers[i].handle));
    throw;
  }
}

void GuardBytes::writeOne(Handle buffer, bool mayWait) {
  const InFlightUse use(core_, buffer);
  Size guardSize = 0;
  {
    const LockedPool locked(core_);
    Block* block = Buffers(*locked).find(buffer);
    unguarded_.insert(block);
    if (!mayWait || locked->graphs.has(block)) return;
    guardSize = excess(block->size, use.bytes());
  }
  try {
    if (guardSize > 0) {
      const Access access(use);
      access.requireNoCapture();
      access.device().fill(use.address() + use.bytes(), kGuard, guardSize, access.stream());
      access.finish();
    }
  } catch (const Error& error) {
    if (!outOfReach(error)) throw;
    return;
  }
  const LockedPool locked(core_);
  unguarded_.erase(Buffers(*locked).find(buffer));
}

bool GuardBytes::checkAndFree(Handle buffer) {
  if (const LockedPool locked(core_); unguarded_.erase(Buffers(*locked).find(buffer)) != 0) {
    Buffers(*locked).free(Buffers(*locked).find(buffer));
    return true;
  }
  // The use keeps the freed block from being reused until it is checked.
  std::optional<InFlightUse> use;
  try {
    use.emplace(core_, buffer);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Asleep) throw;
  }
  Size capacity = 0;
  std::string tag;
  {
    const LockedPool locked(core_);
    Block* block = Buffers(*locked).find(buffer);
    tag = locked->ledger.tagNames()[block->use.tag];
    const bool alone = use && locked->arenas.of(*block).deferrals.inFlightUsesOf(block) == 1;
    Buffers(*locked).free(block);
    // A buffer that a graph keeps is still live, and not deferred.
    if (alone && block->isDeferred()) capacity = block->size;
  }
  if (!use || capacity == 0 || checkAndPoison(*use, capacity)) return true;
  core_.setup().warn("Something wrote past the end of a buffer of " + std::to_string(use->bytes()) +
                     " bytes" + (tag.empty() ? "" : " tagged " + quote(tag)) +
                     ": its guard bytes had changed when it was freed.");
  return false;
}

// Without a fence, any stream could still be reading the buffer, so it is not poisoned.
bool GuardBytes::checkAndPoison(const InFlightUse& buffer, Size capacity) noexcept {
  std::array<std::uint8_t, kPadding + kAlignment> guard{};
  const Size length = std::min<Size>(capacity - buffer.bytes(), guard.size());
  try {
    const Access access(buffer);
    Device& device = access.device();
    access.requireNoCapture();
    const bool fenced = access.foreign() || LockedPool(core_).fence();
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

}  // namespace vrampool
