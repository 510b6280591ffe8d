// One call's stay in a pool.
#pragma once

#include <functional>

#include "pool/core.h"

namespace vrampool {

/// Throws the error for something that `needs` a fence and cannot have one.
[[noreturn]] void refuseFence(const std::string& needs, const PoolConfig& config);

/// Has the pool's lock, except inside the methods that say otherwise. Anything may have changed
/// after one of those, and each throws Error(Closed) if the pool has closed, as the constructor
/// does.
class LockedPool {
 public:
  explicit LockedPool(PoolCore& pool, Blocking blocking = Blocking::Allowed);
  LockedPool(const LockedPool&) = delete;
  LockedPool& operator=(const LockedPool&) = delete;
  ~LockedPool();

  [[nodiscard]] PoolCore& pool() const { return pool_; }
  Parts* operator->() const { return &*pool_.parts; }
  /// Up to date.
  Allowance& allowance();
  /// From now on the call may grow the pool by this much, whatever the limit.
  void overdraw(Size bytes);
  [[nodiscard]] bool overdraws() const { return overdraft_ > 0; }

  /// Meets the need without the lock. False if there is none, or the device had no room.
  bool execute(std::unique_ptr<DriverOperation> operation);
  /// Waits without the lock until another call's claim on memory ends. False if there is none.
  bool awaitClaim();
  /// Waits without the lock until `done`, which only the return of another call can bring about.
  void await(const std::function<bool()>& done);
  /// Runs `work` without the lock.
  void goOutside(const std::function<void(Device&)>& work);
  /// Waits for the whole device without the lock. False if it may not.
  [[nodiscard]] bool fence();
  /// The same, but a refusal is an error that says what `needs` it.
  void requireFence(const std::string& needs);
  /// Waits without the lock for the work that was queued before the frees so far, but for that of
  /// foreign streams only as the `lastResort`. False if there is nothing that it could wait for.
  bool awaitFrees(bool lastResort);
  /// Waits without the lock for all work so far on the streams that can be asked.
  void awaitKnownStreams();
  /// Has room made, without the lock. True if another try is worth the while. The call keeps its
  /// place ahead of other requests until it ends.
  bool reclaim(Shortfall shortfall);
  /// Asks without the lock. 0 if the device is failing, which is when figures matter most.
  Size deviceFreeBytes();

  /// Another runtime's stream, or the unknown one. It may let go of the lock.
  Stream& foreignStream(std::optional<StreamHandle> handle, bool capturing);
  Stream& addStream(StreamKind kind, StreamHandle handle = 0, OwnerId owner = kNoOwner);

 private:
  /// Gives what `work` threw.
  std::exception_ptr runOutside(const std::function<void(Device&)>& work) noexcept;

  PoolCore& pool_;
  Guard guard_;
  Allowance allowance_;
  Size overdraft_ = 0;
  Reclaimer::Place place_ = 0;
};

}  // namespace vrampool
