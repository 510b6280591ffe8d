// Which pages of a model are where.
#pragma once

#include <map>
#include <vector>

#include "accounts/ledger.h"
#include "alloc/arena/arena.h"
#include "residency/swap_store.h"

namespace vrampool {

/// Pages leave from the top of the model's arena down, and come back from the bottom up. So one
/// address divides them: below the boundary the bytes are on the device, and above it in copies.
///
/// Methods need the pool's lock unless they say otherwise. One thread at a time moves a model.
class Residency {
 public:
  /// The live bytes of a page. They are worked out anew for each transfer, since buffers may be
  /// freed at any time.
  struct LivePage {
    struct Stretch {
      Address address;
      Size size;
    };
    Address address;
    Size size;
    std::vector<Stretch> stretches;
  };
  using Pages = std::vector<LivePage>;

  /// It lies above every address while the model is awake, so that new pages count as present.
  [[nodiscard]] Address boundary() const { return boundary_; }
  /// For a model that has none of its bytes saved.
  void clearBoundary() { boundary_ = kNoBoundary; }
  /// In allocated bytes. The ledger's totals leave them out.
  [[nodiscard]] Size savedBytes() const { return savedBytes_; }
  [[nodiscard]] Ledger::Totals savedPartOf(const Block& buffer) const;
  /// What savedBytes() would be with the boundary at that address.
  static Size savedBytesAt(const Arena& arena, Address boundary);
  /// Moving it down requires that the bytes it passes are in copies, and moving it up that they are
  /// back on the device.
  void moveBoundary(Address to, const Arena& arena, Ledger& ledger) noexcept;
  /// For a buffer that is being freed. The ledger counts its saved part as present again, so that
  /// removing the whole buffer comes out right.
  void forget(const Block& buffer, Ledger& ledger) noexcept;

  /// The pages that have live bytes and begin in the range, from the lowest up.
  static Pages livePages(const Arena& arena, Address begin, Address end);

  // These wait for the device or the disk, so they are called without the pool's lock.
  /// Finds room for a copy of each page. If it throws, dropCopies() gives back what it found.
  void secure(const Pages& pages, SwapStore& store);
  void queue(const Pages& pages, SwapStore::Transfer& transfer);
  /// Gives back the copies of the pages below an address.
  void dropCopies(Address below = kNoBoundary) noexcept;

 private:
  static constexpr Address kNoBoundary = ~Address{0};

  Address boundary_ = kNoBoundary;
  Size savedBytes_ = 0;
  std::map<Address, SwapStore::Copy> copies_;  ///< By page. Only the moving thread uses them.
};

}  // namespace vrampool
