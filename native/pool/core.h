// What lies behind a Pool: its lock, and the parts that the lock guards.
#pragma once

#include <condition_variable>
#include <optional>

#include "base/lock.h"
#include "pool/guard_bytes.h"
#include "pool/parts.h"
#include "pool/reclaimer.h"

namespace vrampool {

/// Only a LockedPool reaches the parts. The public methods are called without the lock.
class PoolCore {
 public:
  PoolCore(const std::shared_ptr<Device>& device, const PoolConfig& asked, WarningSink warn);

  [[nodiscard]] const Setup& setup() const { return setup_; }
  [[nodiscard]] GuardBytes& guardBytes() { return guardBytes_; }
  void setReclaimer(Reclaimer* reclaimer) noexcept;

  /// Turns new calls away, waits for every hold to end, and destroys the parts. If queued work may
  /// still use the memory, it warns and leaves the parts be.
  void close() noexcept;
  /// After close(): whether it left the parts, in which case this object must never be destroyed.
  [[nodiscard]] bool leaked() const { return parts_.has_value(); }
  [[nodiscard]] bool lockedByThisThread() const noexcept { return lock_.heldByThisThread(); }

 private:
  friend class LockedPool;

  Lock lock_;
  bool closed_ = false;
  Setup setup_;
  GuardBytes guardBytes_;
  std::optional<Parts> parts_;
  Reclaimer* reclaimer_ = nullptr;

  /// Signalled whenever something changes that a call could be waiting for.
  std::condition_variable_any changed_;
  std::uint32_t holds_ = 0;   ///< Calls that use the parts while they do not have the lock.
  std::uint32_t claims_ = 0;  ///< Driver operations under way that keep memory from other calls.
  std::uint64_t claimsEnded_ = 0;
  bool claimsWatched_ = false;  ///< The end of the next claim is to be announced as room.
};

}  // namespace vrampool
