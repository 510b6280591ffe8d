// Memory for one request, which goes back unless it is committed.
#pragma once

#include <optional>

#include "pool/budgets.h"
#include "pool/report.h"

namespace vrampool {

/// The handle of another runtime's stream, or nothing if the caller does not know it.
using ForeignStream = std::optional<StreamHandle>;

/// Until commit(), no figure, meter or trace counts it. While it lives, its budget stays open and
/// the model that it would stay with cannot begin to leave.
class PendingAllocation {
 public:
  /// With `foreign`, the request's own stream is ignored. The arguments must outlive it.
  PendingAllocation(LockedPool& locked, const Request& request, const ForeignStream* foreign);
  PendingAllocation(const PendingAllocation&) = delete;
  PendingAllocation& operator=(const PendingAllocation&) = delete;
  ~PendingAllocation();

  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] const Account& account() const { return account_; }
  /// Whether the quota has room for it. That can change whenever the lock is let go.
  [[nodiscard]] bool admitted() const {
    return size_ == 0 || locked_.overdraws() || locked_->quota.admits(size_, account_);
  }

  /// A buffer that the same graph capture has freed, or a false Allocation.
  Allocation reuseInCapture();
  /// Searches the pool's own memory, with `padding` after the buffer if that fits. It may let go of
  /// the lock.
  bool findMemory(Size padding);
  /// What others would have to give, or nothing if a limit would refuse it whatever they gave.
  [[nodiscard]] std::optional<Size> shortfall() const;

  Allocation commit() noexcept;
  [[noreturn]] void refuse(const Report& report);

 private:
  [[nodiscard]] std::optional<Capture> findCapture() const;
  void chooseArena();
  bool search(Size padding);
  Answer drawFromReservation(Miss& miss);
  Block* takeBeside(Reservation& reservation, Miss& miss);
  bool countExternal();
  Block* emptyBlock();
  void keep(Block* block, Stream& stream);
  void giveBack() noexcept;
  [[nodiscard]] Size availableToResident(const Shortage& shortage) const;

  LockedPool& locked_;
  const Request& request_;
  const ForeignStream* const foreign_;
  const Size size_;
  Budget* const budget_;  ///< Null if it has none, as are the next two.
  Reservation* const reservation_;
  Model* const residentOf_;  ///< The model that the buffer is to stay with.
  const Budgets::Use budgetUse_;
  const Account account_;
  const std::optional<Capture> capture_;

  Arena* arena_;
  StreamIndex stream_ = kDefaultIndex;
  Block* suballocation_ =
      nullptr;  ///< Its place in the reservation, until the block takes it over.
  Block* block_ = nullptr;
  bool mappingRefused_ = false;
};

}  // namespace vrampool
