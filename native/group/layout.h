// The contents of a group's file. Any change to them needs a new kFormatVersion.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace vrampool::group {

constexpr std::uint64_t kMagic = 0x70756f7267707276;  // "vrpgroup"
constexpr std::uint64_t kFormatVersion = 1;
constexpr std::size_t kSlots = 128;
constexpr std::size_t kListedModels = 16;

/// Claims rely on the default order, in which all processes see all stores alike.
using Word = std::atomic<std::uint64_t>;
static_assert(Word::is_always_lock_free);

/// Bytes, ended by a zero or by the last word.
template <std::size_t Words>
using Text = std::array<Word, Words>;

/// A member asks once for all its calls that wait, and once for its queue.
enum Asker : std::uint8_t { kCall, kQueue };

/// A member would like to hold `target` bytes.
struct SharedAsk {
  Word target;  ///< 0 for none.
  Word rank;    ///< The lowest is first in line.
  Word most;    ///< What the device has for the whole group, if that is less than the limit.
  Word flags;
  Word refreshed;
};

struct SharedModel {
  Word state;
  Word bytes;
  Text<12> name;
};

/// It belongs to whoever has the kernel's lock on the byte of its number. A member may die or stop
/// between any two stores, so none of them can leave another member waiting.
struct alignas(64) Slot {
  Word life;    ///< Counts its occupants.
  Word device;  ///< A hash of `deviceName`, or 0 while it is vacant.
  Word held;    ///< Never less than the member has of the device.
  Word limit;
  Word reserve;
  Word death;                     ///< When it last saw that a member with memory had died.
  std::array<SharedAsk, 2> asks;  ///< By Asker.

  // What it could give, as of `answered`.
  Word answered;
  Word cache;
  Word coming;
  Word movable;
  Word firstUse;

  // Others write `bell` and `questioned`, and nothing else.
  std::atomic<std::uint32_t> bell;  ///< A futex.
  /// RAM for its sleeping models. Older members of this format never write these four bytes.
  std::atomic<std::uint32_t> pinnedMiB;
  Word questioned;  ///< Since when it owes an answer, or 0.

  // For people.
  Word pid;
  Text<6> deviceName;
  Word edition;  ///< Odd while the models are being written.
  Word modelCount;
  std::array<SharedModel, kListedModels> models;
};

static_assert(sizeof(Slot) == 2048);

/// All zeros is a new file.
struct Contents {
  Word version;
  Word magic;
  Word used;  ///< No later slot has had a member.
  std::array<Slot, kSlots> slots;
};

}  // namespace vrampool::group
