// One call's access to a pool.
#pragma once

#include <new>

#include "base/scope_exit.h"
#include "pool/core.h"

namespace vrampool {

/// It has the pool's lock for as long as it lives, except inside the methods that let go of it.
/// Other threads may change anything meanwhile, so what was read before must be read again.
///
/// If the pool closes meanwhile, those methods throw Error(Closed), and the parts may be gone. So
/// code that cleans up after an exception asks closed() before it touches them.
class LockedPool {
 public:
  /// Throws Error(Closed).
  explicit LockedPool(PoolCore& core, Blocking blocking = Blocking::Allowed)
      : LockedPool(core, std::nothrow) {
    requireOpen();
    // The simulated device never waits.
    if (setup().info().backend != Backend::Simulated) allowance_.blocking = blocking;
  }
  /// For a call that must not throw, and asks closed() instead.
  LockedPool(PoolCore& core, std::nothrow_t /*tag*/) noexcept : core_(core), guard_(core.lock_) {
    allowance_.mayFence = setup().config().deviceWaits;
  }
  LockedPool(const LockedPool&) = delete;
  LockedPool& operator=(const LockedPool&) = delete;
  ~LockedPool() {
    Reclaimer* const reclaimer = waitId_ != 0 ? core_.reclaimer_ : nullptr;
    guard_.unlock();
    if (reclaimer != nullptr) reclaimer->endCall(waitId_);
  }

  [[nodiscard]] bool closed() const { return core_.closed_; }
  [[nodiscard]] const Setup& setup() const { return core_.setup_; }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): an open pool has its parts.
  Parts& operator*() const { return *core_.parts_; }
  Parts* operator->() const { return &**this; }

  /// What the call may ask of the device, brought up to date.
  Allowance& allowance();
  /// From now on the call may grow the pool by this much, whatever the limit.
  void overdraw(Size bytes);
  [[nodiscard]] bool overdraws() const { return overdraft_ > 0; }

  /// close() waits for every hold, so the parts outlive it. Any LockedPool may end one.
  void beginHold() noexcept { core_.holds_++; }
  void endHold() noexcept {
    core_.holds_--;
    notifyWaiters();
  }
  /// Must follow any change that another call may await().
  void notifyWaiters() noexcept { core_.changed_.notify_all(); }
  /// Whether a driver operation keeps memory from other calls now. If so, the end of one will be
  /// announced as room.
  bool watchClaims() { return core_.claimsWatched_ = core_.claims_ > 0; }

  // The rest let go of the lock.
  /// `work` may use the device, the swap store and what only this call owns, but no other part.
  template <class Work>
  void unlocked(const Work& work) {
    {
      unlock();
      const ScopeExit end([&] { relock(); });
      work();
    }
    requireOpen();
  }
  /// False if there is no operation, or if the device or the group had no room for it.
  bool execute(std::unique_ptr<DriverOperation> operation);

  /// Waits until `done`, which is called with the lock, and only while the pool is open.
  template <class Done>
  void await(const Done& done) {
    awaitOrClose(done);
    requireOpen();
  }
  template <class Done>
  void awaitOrClose(const Done& done) {
    core_.changed_.wait(guard_, [&] { return closed() || done(); });
  }
  /// Waits until another call's claim on memory ends. False if there is none.
  bool awaitClaim();

  /// Waits for the whole device. False if it may not.
  [[nodiscard]] bool fence();
  /// Throws the error for something that `needs` a fence and cannot have one.
  [[noreturn]] void refuseFence(const std::string& needs) const;
  void requireFence(const std::string& needs) {
    if (!fence()) refuseFence(needs);
  }
  /// Waits for the work that was queued before the frees so far, but for that of foreign streams
  /// only as the `lastResort`.
  void awaitFrees(bool lastResort);
  /// Waits for all work so far on the streams that can be asked.
  void awaitKnownStreams();

  /// Asks idle models and other members for room. True if another try is worth the while. The call
  /// keeps its place ahead of other requests until it ends.
  bool reclaim(Shortfall shortfall);
  /// 0 if the device is failing, so that statistics and errors can still be given.
  Size deviceFreeBytes();

 private:
  void requireOpen() const {
    if (closed()) throwClosed();
  }
  [[noreturn]] static void throwClosed();
  void unlock() noexcept;
  void relock() noexcept;

  PoolCore& core_;
  Guard guard_;
  Allowance allowance_;
  Size overdraft_ = 0;
  Reclaimer::WaitId waitId_ = 0;
};

}  // namespace vrampool
