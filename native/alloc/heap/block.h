// The record that describes one stretch of addresses, whatever it is used for.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "alloc/streams/stream.h"

namespace vrampool {

/// The bytes of a free block that its stream may use until `epoch` is complete.
struct Pending {
  Epoch epoch;
  Address begin;
  Address end;

  void add(const Pending& other) {
    epoch = std::max(epoch, other.epoch);
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
};
constexpr Pending kNothingPending{0, ~Address{0}, 0};

enum class BlockState : std::uint8_t {
  Unused,  ///< The record describes nothing, or a bucket that is not handed out.
  Free,
  Unmapped,   ///< Addresses with no page behind them.
  Unsettled,  ///< Addresses whose pages are being mapped or unmapped.
  Claimed,    ///< Free, but set aside while a driver operation is executed.
  Taken,      ///< Carries a slab, a reservation, or pages of a stitched buffer.
  // The rest are buffers.
  Pending,  ///< Given to a call that has yet to succeed.
  Live,
  InTransit,  ///< Live, between transfer() and receive().
  InFlight,   ///< Freed, but a copy still uses it.
  Waiting,    ///< Freed, but other streams may still use it.
};

/// Free blocks merge only within their size class.
enum class SizeClass : std::uint8_t {
  Large,
  Whole,  ///< Kept by maxSplitSize for a request of its own size. Merges with nothing.
  // The rest are chunked: they take a chunk at a time, which keeps requests of like size together.
  Small,
  Medium,
};
inline constexpr std::array kSizeClasses{SizeClass::Large, SizeClass::Whole, SizeClass::Small,
                                         SizeClass::Medium};
inline constexpr std::array kChunkedClasses{SizeClass::Small, SizeClass::Medium};
constexpr bool isChunked(SizeClass sizeClass) { return sizeClass >= SizeClass::Small; }

template <class T>
struct BySizeClass : std::array<T, kSizeClasses.size()> {
  T& operator[](SizeClass sizeClass) { return this->data()[static_cast<std::size_t>(sizeClass)]; }
  const T& operator[](SizeClass sizeClass) const {
    return this->data()[static_cast<std::size_t>(sizeClass)];
  }
};

/// Where a buffer's memory comes from.
enum class Source : std::uint8_t {
  Heap,
  Slab,
  Stitch,
  Reservation,
  Nowhere,
  // The rest have no address: a library took the bytes for itself, and the pool counts them.
  External,
  Scratch,  ///< The library gives it up when its model sleeps.
};

/// What a buffer is to its model.
enum class Role : std::uint8_t {
  Running,
  Loaded,  ///< Resident, and another load would make it again.
  State,   ///< Resident, and no load would.
};

struct Block;
struct Reservation;
struct Slab;
struct Stitch;

struct FreeFields {
  Block* left;  ///< Children in the bin's tree.
  Block* right;
  Pending pending;
};

struct UseFields {
  Size requested;  ///< For a piece of a stitched buffer, its offset in the buffer.
  union {
    Slab* slab;
    Stitch* stitch;
    Reservation* reservation;
  };
  Block* nextPiece;             ///< Chains a stitched buffer to the blocks whose pages it took.
  std::uint32_t suballocation;  ///< The record of its place in a reservation, or 0.
  BudgetId budget;
  TagId tag;
  OwnerId owner;
  ModelId model;
  Role role;
  bool tracked;  ///< Has an entry in Deferrals.

  [[nodiscard]] Size allocated() const { return roundUp(requested, kAlignment); }
};

struct Block {
  static constexpr std::uint16_t kNoBin = 0xffff;

  Address address;
  Size size;
  Block* prev;  ///< Neighbours by address, or null at a segment's end.
  Block* next;
  std::uint32_t index;
  std::uint32_t generation;
  StreamIndex stream;  ///< The one that uses the block, or last did.
  std::uint16_t bin;
  BlockState state;
  SizeClass sizeClass;
  Source source;
  bool uncounted;  ///< The record is in Heap::uncounted_, whatever it describes by now.
  union {
    FreeFields free;  ///< While Free, Claimed or Unmapped.
    UseFields use;
  };

  [[nodiscard]] Address end() const { return address + size; }
  [[nodiscard]] bool isBuffer() const { return state >= BlockState::Pending; }
  [[nodiscard]] bool isLive() const {
    return state == BlockState::Live || state == BlockState::InTransit;
  }
  [[nodiscard]] bool isDeferred() const { return state >= BlockState::InFlight; }
  [[nodiscard]] bool isExternal() const { return source >= Source::External; }
  [[nodiscard]] bool hasMemory() const {
    return state != BlockState::Unmapped && state != BlockState::Unsettled;
  }
};

inline bool isFree(const Block* block) {
  return block != nullptr && block->state == BlockState::Free;
}

}  // namespace vrampool
