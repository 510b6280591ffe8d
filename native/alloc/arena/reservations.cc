#include "alloc/arena/reservations.h"

#include <algorithm>
#include <utility>

#include "alloc/arena/fence.h"

namespace vrampool {
namespace {

// A suballocation's record keeps its offset in `address`, and its outer suballocation in
// `use.nextPiece`.
Block* outerSuballocation(const Block* suballocation) { return suballocation->use.nextPiece; }
bool isDrawn(const Block* suballocation) {
  return suballocation->state == BlockState::Taken && suballocation->source == Source::Reservation;
}

/// In a dissolved reservation, how many buffers lie in the piece.
std::uint32_t& buffersIn(Block* piece) { return piece->use.suballocation; }

bool overlaps(const Pending& pending, Size begin, Size end) {
  return pending.begin < end && begin < pending.end;
}

}  // namespace

Reservation* Reservations::open(Reservation::Kind kind, Reservation* outer) {
  Reservation& reservation = all_.emplace_front();
  reservation.self = all_.begin();
  reservation.kind = kind;
  reservation.outer = outer;
  if (outer != nullptr) outer->users++;
  return &reservation;
}

void Reservations::adopt(Reservation& reservation, Block* block, Stream& stream) {
  const bool stitched = block->source == Source::Stitch;
  try {
    reservation.work.reserve(1);
    if (!stitched) reservation.pieces.emplace(0, block);
    for (Block* piece = stitched ? block->use.nextPiece : nullptr; piece != nullptr;
         piece = piece->use.nextPiece) {
      reservation.pieces.emplace(piece->use.requested, piece);
    }
  } catch (...) {
    reservation.pieces.clear();
    arena_.makePending(block, stream);
    arena_.takeBack(block);
    throw;
  }
  reservation.address = block->address;
  reservation.size = block->size;
  if (stitched) {
    reservation.stitched = block;
    block->state = BlockState::Taken;
    block->size = 0;
    block->use.nextPiece = nullptr;
    noteWork(reservation, stream.index, {stream.stamp(), 0, kMaxLimit});
  } else if (const Pending pending = block->free.pending; pending.epoch != 0) {
    noteWork(reservation, block->stream,
             {pending.epoch, excess(pending.begin, reservation.address),
              excess(pending.end, reservation.address)});
  }
}

void Reservations::noteWork(Reservation& reservation, StreamIndex stream,
                            const Pending& pending) noexcept {
  Streams& streams = arena_.heap.streams();
  for (Reservation::Work& work : reservation.work) {
    if (work.stream != stream) continue;
    if (streams[stream].isComplete(work.pending.epoch)) work.pending = kNothingPending;
    return work.pending.add(pending);
  }
  try {
    reservation.work.push_back({stream, pending});
  } catch (const std::bad_alloc&) {
    streams[kUnknownIndex].onlyInCalls = false;
    reservation.work.assign(1, {kUnknownIndex, {streams[kUnknownIndex].stamp(), 0, kMaxLimit}});
  }
}

Stream* Reservations::lastForeignStream() const {
  Stream& stream = arena_.heap.streams()[lastStream_];
  return stream.kind == StreamKind::Foreign && lastStream_ != kUnknownIndex ? &stream : nullptr;
}

Block* Reservations::place(Reservation& reservation, Size size) {
  std::size_t depth = 0;
  for (const Reservation* one = &reservation; one != nullptr; one = one->outer) depth++;
  arena_.heap.prepare(depth);
  Block* first = nullptr;
  Block** link = &first;
  bool paid = false;
  for (Reservation* one = &reservation; one != nullptr; one = one->outer) {
    if (paid && one->kind != Reservation::Kind::Measure) continue;
    paid = paid || one->kind == Reservation::Kind::Own;
    *link = placeInOne(*one, size);
    link = &(*link)->use.nextPiece;
  }
  *link = nullptr;
  return first;
}

Block* Reservations::placeInOne(Reservation& reservation, Size size) {
  Block* suballocation = Bins::bestFitInTree(reservation.freeBlocks, size);
  if (suballocation == nullptr) {
    suballocation = arena_.heap.records().take();
    suballocation->address = reservation.top();
    suballocation->size = size;
    suballocation->prev = std::exchange(reservation.last, suballocation);
    suballocation->next = nullptr;
    if (suballocation->prev != nullptr) suballocation->prev->next = suballocation;
  } else {
    Bins::removeFromTree(&reservation.freeBlocks, suballocation);
    if (suballocation->size > size)
      Bins::insertInTree(&reservation.freeBlocks, arena_.heap.split(suballocation, size));
  }
  suballocation->state = BlockState::Taken;
  suballocation->source = Source::Nowhere;
  suballocation->use.reservation = &reservation;
  reservation.users++;
  return suballocation;
}

Block* Reservations::withMemory(Block* suballocation) {
  while (suballocation != nullptr && suballocation->use.reservation->size == 0)
    suballocation = outerSuballocation(suballocation);
  return suballocation;
}

Answer Reservations::draw(Block& suballocation, Miss& miss) {
  Reservation& reservation = *suballocation.use.reservation;
  Streams& streams = arena_.heap.streams();
  for (const auto& [index, pending] : reservation.work) {
    Stream& other = streams[index];
    if (&other == miss.stream || other.isComplete(pending.epoch)) continue;
    if (!overlaps(pending, suballocation.address, suballocation.end())) continue;
    noticeCapture(streams.device(), miss);
    other.poll();
    if (other.isComplete(pending.epoch)) continue;
    if (miss.canFollow() && other.orderBefore(miss.handle)) continue;
    const bool fences = streams.device().fencesAreHarmless() || miss.lastResort;
    auto operation = other.observable() ? waitForFrees(streams, miss.allowance, false)
                     : fences           ? waitForDevice(streams, miss.allowance)
                                        : nullptr;
    if (operation) miss.allowance.beforeWaiting();
    return operation;
  }
  arena_.heap.prepare(1);
  Block* buffer = arena_.heap.records().take();
  buffer->address = reservation.address + suballocation.address;
  buffer->size = suballocation.size;
  buffer->source = suballocation.source = Source::Reservation;
  buffer->use.reservation = &reservation;
  return buffer;
}

void Reservations::notePeaks(const Block* suballocation) noexcept {
  for (; suballocation != nullptr; suballocation = outerSuballocation(suballocation)) {
    suballocation->use.reservation->peak =
        std::max(suballocation->use.reservation->peak, suballocation->end());
  }
}

void Reservations::letGo(Block* buffer) noexcept {
  if (buffer->source == Source::Reservation) {
    Reservation& reservation = *buffer->use.reservation;
    const Size begin = buffer->address - reservation.address;
    const auto note = [&](Stream& stream) {
      noteWork(reservation, stream.index, {stream.stamp(), begin, begin + buffer->size});
    };
    note(arena_.heap.streams()[buffer->stream]);
    arena_.deferrals.takeUses(buffer, note);
    buffer->source = Source::Nowhere;
    if (reservation.size == 0) {
      forEachPiece(reservation, begin, begin + buffer->size, [&](Size offset, Block* piece) {
        if (--buffersIn(piece) == 0) givePiece(reservation, offset, piece);
      });
    }
  }
  unplace(records_.at(std::exchange(buffer->use.suballocation, 0)));
}

void Reservations::unplace(Block* suballocation) noexcept {
  while (suballocation != nullptr)
    removeSuballocation(std::exchange(suballocation, outerSuballocation(suballocation)));
}

// A free block among suballocations is Claimed, so that the heap never takes it for one of its own.
void Reservations::removeSuballocation(Block* suballocation) noexcept {
  Reservation& reservation = *suballocation->use.reservation;
  const auto takeIfFree = [&](Block* block) {
    const bool free = block != nullptr && block->state == BlockState::Claimed;
    if (free) Bins::removeFromTree(&reservation.freeBlocks, block);
    return free;
  };
  if (takeIfFree(suballocation->next)) arena_.heap.absorbNext(suballocation);
  if (takeIfFree(suballocation->prev)) arena_.heap.absorbNext(suballocation = suballocation->prev);
  suballocation->state = BlockState::Claimed;
  if (suballocation->next != nullptr) {
    Bins::insertInTree(&reservation.freeBlocks, suballocation);
  } else {
    reservation.last = suballocation->prev;
    if (reservation.last != nullptr) reservation.last->next = nullptr;
    arena_.heap.records().recycle(suballocation);
  }
  dropUser(&reservation);
}

void Reservations::dropUser(Reservation* reservation) noexcept {
  while (reservation != nullptr && --reservation->users == 0)
    all_.erase(std::exchange(reservation, reservation->outer)->self);
}

void Reservations::close(Reservation& reservation) noexcept {
  dissolve(reservation);
  dropUser(&reservation);
}

void Reservations::dissolve(Reservation& reservation) noexcept {
  if (std::exchange(reservation.size, 0) == 0) return;
  Streams& streams = arena_.heap.streams();
  try {
    for (const Block* suballocation = reservation.last; suballocation != nullptr;
         suballocation = suballocation->prev) {
      if (!isDrawn(suballocation)) continue;
      cutAt(reservation, suballocation->end());
      cutAt(reservation, suballocation->address);
    }
    // Memory that is known to be idle makes the next work wait for no stream.
    for (const Reservation::Work& work : reservation.work) {
      if (streams.several() && !streams.device().faulted()) streams[work.stream].poll();
    }
  } catch (const std::exception&) {
    // The pieces are only coarser, or go back later.
  }
  for (const auto& [offset, piece] : reservation.pieces) buffersIn(piece) = 0;
  for (const Block* suballocation = reservation.last; suballocation != nullptr;
       suballocation = suballocation->prev) {
    if (!isDrawn(suballocation)) continue;
    forEachPiece(reservation, suballocation->address, suballocation->end(),
                 [](Size /*offset*/, Block* piece) { buffersIn(piece)++; });
  }
  forEachPiece(reservation, 0, kMaxLimit, [&](Size offset, Block* piece) {
    if (buffersIn(piece) == 0) givePiece(reservation, offset, piece);
  });
}

// A page is used through one address at a time, so stitched memory is cut only between pages.
void Reservations::cutAt(Reservation& reservation, Size offset) {
  Heap& heap = arena_.heap;
  const auto cut = [&](Address (PageTable::*round)(Address) const) {
    const auto [begin, piece] = *std::prev(reservation.pieces.upper_bound(offset));
    Address at = piece->address + offset - begin;
    if (reservation.stitched != nullptr && at < piece->end()) at = (heap.pages()->*round)(at);
    if (at <= piece->address || at >= piece->end()) return;
    heap.prepare(1);
    Block*& rest = reservation.pieces[begin + at - piece->address];
    rest = heap.split(piece, at - piece->address);
  };
  cut(&PageTable::ceiling);
  cut(&PageTable::floor);
}

void Reservations::givePiece(Reservation& reservation, Size offset, Block* piece) noexcept {
  reservation.pieces.erase(offset);
  piece->source = Source::Heap;
  if (!giveAfterWork(reservation, piece, offset, offset + piece->size)) {
    // An idle block would not merge with a stream's free neighbour, so it goes to that stream.
    StreamIndex stream = kIdleIndex;
    for (const Block* neighbour : {piece->prev, piece->next}) {
      if (isFree(neighbour) && neighbour->stream != kIdleIndex) stream = neighbour->stream;
    }
    arena_.heap.giveAs(piece, stream, kNothingPending);
  }
  Block* stitched =
      reservation.pieces.empty() ? std::exchange(reservation.stitched, nullptr) : nullptr;
  if (stitched != nullptr && !giveAfterWork(reservation, stitched, 0, kMaxLimit)) {
    arena_.backing->unjoin(stitched, arena_.heap.streams()[kDefaultIndex]);
  }
}

// Frees the block as if it were a buffer of every stream that may be using the range. Returns
// false, and frees nothing, if there is no such stream.
bool Reservations::giveAfterWork(const Reservation& reservation, Block* block, Size begin,
                                 Size end) noexcept {
  Streams& streams = arena_.heap.streams();
  for (const auto& [index, pending] : reservation.work) {
    if (streams[index].isComplete(pending.epoch) || !overlaps(pending, begin, end)) continue;
    if (block->state != BlockState::Pending) {
      arena_.makePending(block, streams[lastStream_ = index]);
      block->use.requested = block->size;
      continue;
    }
    try {
      arena_.deferrals.addUse(block, streams[index]);
    } catch (const std::bad_alloc&) {
      streams[std::exchange(block->stream, kUnknownIndex)].users--;
      streams[kUnknownIndex].users++;
      streams[kUnknownIndex].onlyInCalls = false;
    }
  }
  if (block->state != BlockState::Pending) return false;
  arena_.takeBack(block);
  return true;
}

}  // namespace vrampool
