// The contents of a group's file. Any change to them, or to scheduler::Row, needs a new
// kFormatVersion.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/futex.h"
#include "scheduler/snapshot.h"

namespace vrampool::group {

constexpr std::uint64_t kMagic = 0x70756f7267707276;  // "vrpgroup"
constexpr std::uint64_t kFormatVersion = 2;
constexpr std::size_t kSlots = 128;
constexpr std::size_t kListedModels = 64;

/// Claims rely on the default order, in which all processes see all stores alike.
using Word = std::atomic<std::uint64_t>;
static_assert(Word::is_always_lock_free);

/// Bytes, ended by a zero or by the last word.
template <std::size_t Words>
using Text = std::array<Word, Words>;

using SharedRow = std::array<Word, sizeof(scheduler::Row) / sizeof(Word)>;

struct SharedModel {
  Word state;
  Word pinned;
  Word bytes;
  Word savedBytes;
  Word budgetBytes;
  Word wakes;
  Word movingMicroseconds;
  Text<12> name;
};

/// It belongs to whoever has the kernel's lock on the byte of its number. A member may die or stop
/// between any two stores, so none of them can leave another member waiting.
struct alignas(64) Slot {
  /// It has been asked for a step, and has not yet answered.
  [[nodiscard]] bool owes() const { return answered != asked; }
  /// It has owed that for so long that nobody waits for it.
  [[nodiscard]] bool silent() const { return owes() && silentAfter == answered + 1; }
  [[nodiscard]] scheduler::Row row() const;
  void setRow(const scheduler::Row& row);
  void ask() noexcept {
    asked++;
    futex.wake();
  }

  Word life;    ///< Counts its occupants.
  Word device;  ///< A hash of `deviceName`, or 0 while it is vacant.
  Word held;    ///< Never less than the member has of the device.
  Word limit;
  Word reserve;
  Word contends;  ///< As its row says.
  Word answered;  ///< What `asked` was before its latest row was made.
  Word pinned;    ///< RAM for its sleeping models.

  // Others write these four, and nothing else.
  Futex futex;
  std::atomic<std::uint32_t> listWanted;  ///< Somebody wants to see its models as they are now.
  Word asked;
  Word silentAfter;

  /// The latest row is in one of the two, so a member that stops while writing spoils no reading.
  Word rowEdition;
  std::array<SharedRow, 2> rows;

  // For people.
  Word pid;
  Text<6> deviceName;
  Word edition;  ///< Odd while the models are being written.
  Word queueDepth;
  Word waitingFor;
  Word modelCount;  ///< With those that are not listed.
  std::array<SharedModel, kListedModels> models;
};

/// All zeros is a new file.
struct Contents {
  Word version;
  Word magic;
  Word used;    ///< No later slot has had a member.
  Word deaths;  ///< Rises when a member finds that another has died with memory.
  alignas(64) scheduler::Counters<Word> counters;
  std::array<Slot, kSlots> slots;
};
static_assert(sizeof(Slot) == 11136, "A group's file has changed, and needs a new format version");

}  // namespace vrampool::group
