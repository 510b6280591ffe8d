// The memory of budgets, and where their buffers lie in it.
#pragma once

#include <list>
#include <map>
#include <vector>

#include "alloc/arena/arena.h"

namespace vrampool {

/// Each buffer of one piece of work gets a suballocation: an offset, by best fit among that work's
/// suballocations alone. So the highest offset does not depend on any neighbour, and a block of
/// that size serves the work every time.
struct Reservation {
  /// What the queued work of one stream may still use, in offsets.
  struct Work {
    StreamIndex stream;
    Pending pending;
  };

  enum class Kind : std::uint8_t {
    Own,       ///< Of the reservations around it, only those that measure see its buffers.
    Borrowed,  ///< It runs on the bytes of the work around it.
    Measure,
  };

  Kind kind = Kind::Own;
  Reservation* outer =
      nullptr;  ///< That of enclosing work, which gives each buffer a suballocation too.
  std::uint32_t users = 1;  ///< Its budget, its suballocations and its inner reservations.
  Block* last = nullptr;    ///< The highest suballocation, which is never a free block.
  Block* freeBlocks = nullptr;
  Size peak = 0;
  Size spilled = 0;  ///< The free pages that its buffers have taken outside it.

  Address address = 0;
  Size size = 0;                  ///< 0 unless it has memory to draw on.
  std::map<Size, Block*> pieces;  ///< The heap's blocks that it still has, by offset.
  Block* stitched = nullptr;      ///< The record of the buffer that joins them.
  std::vector<Work> work;
  std::list<Reservation>::iterator self;

  [[nodiscard]] Size top() const { return last == nullptr ? 0 : last->end(); }
};

class Reservations {
 public:
  Reservations(Arena& arena, const RecordTable& records) : arena_(arena), records_(records) {}

  Reservation* open(Reservation::Kind kind, Reservation* outer);
  /// Makes a block that the arena has just served the reservation's memory, or frees it and throws.
  void adopt(Reservation& reservation, Block* block, Stream& stream);
  /// Gives the memory back, except what buffers lie in, which follows as they go.
  void dissolve(Reservation& reservation) noexcept;
  void close(Reservation& reservation) noexcept;
  /// The stream of another runtime that got the latest reservation's memory back, or null.
  [[nodiscard]] Stream* lastForeignStream() const;

  /// Gives a suballocation in the reservation, which leads to those in the outer reservations.
  Block* place(Reservation& reservation, Size size);
  /// The suballocation whose reservation has memory, or null.
  static Block* withMemory(Block* suballocation);
  /// Makes the buffer for a suballocation that lies in its reservation's memory, once no other
  /// stream is using that.
  Answer draw(Block& suballocation, Miss& miss);
  static void notePeaks(const Block* suballocation) noexcept;
  void unplace(Block* suballocation) noexcept;
  /// For a buffer with a suballocation, once it is freed and no copy uses it. The arena takes it
  /// back next.
  void letGo(Block* buffer) noexcept;

  /// Visits each of the reservation's pieces that has some of the range, with the piece's offset.
  template <class Visit>
  static void forEachPiece(const Reservation& reservation, Size begin, Size end,
                           const Visit& visit) {
    auto next = reservation.pieces.upper_bound(begin);
    if (next != reservation.pieces.begin()) --next;
    while (next != reservation.pieces.end() && next->first < end) {
      const auto [offset, piece] = *next++;
      if (offset + piece->size > begin) visit(offset, piece);
    }
  }
  [[nodiscard]] const std::list<Reservation>& all() const { return all_; }

 private:
  Block* placeInOne(Reservation& reservation, Size size);
  void removeSuballocation(Block* suballocation) noexcept;
  void dropUser(Reservation* reservation) noexcept;
  void noteWork(Reservation& reservation, StreamIndex stream, const Pending& pending) noexcept;
  void cutAt(Reservation& reservation, Size offset);
  void givePiece(Reservation& reservation, Size offset, Block* piece) noexcept;
  bool giveAfterWork(const Reservation& reservation, Block* block, Size begin, Size end) noexcept;

  Arena& arena_;
  const RecordTable& records_;
  std::list<Reservation> all_;
  StreamIndex lastStream_ = kDefaultIndex;
};

}  // namespace vrampool
