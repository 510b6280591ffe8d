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

  /// From the start of an eviction to the end of the restore, nobody may touch its buffers.
  [[nodiscard]] bool asleep() const { return stage_ != Stage::Awake; }
  /// No work uses its arena, and only an eviction or a restore may change that arena's pages.
  [[nodiscard]] bool detached() const { return stage_ == Stage::Detached; }
  void fallAsleep() { stage_ = std::max(stage_, Stage::Falling); }
  void detach() { stage_ = Stage::Detached; }
  /// No bytes may be saved.
  void wake() {
    stage_ = Stage::Awake;
    boundary_ = kNoBoundary;
  }

  [[nodiscard]] Address boundary() const { return boundary_; }
  /// In allocated bytes. The ledger's totals leave them out.
  [[nodiscard]] Size savedBytes() const { return savedBytes_; }
  [[nodiscard]] Ledger::Totals savedPartOf(const Block& buffer) const;
  /// The same for a boundary that is yet to come.
  static Size savedBytesAt(const Arena& arena, Address boundary);
  /// The copies must have the bytes that go, or the device those that come.
  void moveBoundary(Address to, const Arena& arena, Ledger& ledger) noexcept;
  /// For a buffer that is being freed. The ledger has all of it again.
  void forget(const Block& buffer, Ledger& ledger) noexcept;

  /// Those that have live bytes and begin in the range, from the lowest up.
  static Pages livePages(const Arena& arena, Address begin, Address end);

  // Without the lock.
  /// Finds room for each page. If it throws, dropCopies() gives back what it found.
  void secure(const Pages& pages, SwapStore& store);
  void queue(const Pages& pages, SwapStore::Transfer& transfer);
  /// Those of the pages below an address.
  void dropCopies(Address below = kNoBoundary) noexcept;

 private:
  enum class Stage : std::uint8_t { Awake, Falling, Detached };
  static constexpr Address kNoBoundary = ~Address{0};

  Stage stage_ = Stage::Awake;
  Address boundary_ = kNoBoundary;
  Size savedBytes_ = 0;
  std::map<Address, SwapStore::Copy> copies_;  ///< By page. Only the moving thread uses them.
};

}  // namespace vrampool
