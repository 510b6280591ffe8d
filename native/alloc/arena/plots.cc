#include "alloc/arena/plots.h"

#include <algorithm>
#include <utility>

#include "alloc/arena/fence.h"

namespace vrampool {
namespace {

// A span's record has its offset as the address, and these in the fields of a buffer.
Block* outerSpan(const Block* span) { return span->use.nextPiece; }
bool isDrawn(const Block* span) {
  return span->state == BlockState::Taken && span->source == Source::Plot;
}

/// In a dissolved plot, how many buffers lie in the piece.
std::uint32_t& buffersIn(Block* piece) { return piece->use.span; }

bool overlaps(const Pending& pending, Size begin, Size end) {
  return pending.begin < end && begin < pending.end;
}

}  // namespace

Plot* Plots::open(Plot::Kind kind, Plot* outer) {
  Plot& plot = all_.emplace_front();
  plot.self = all_.begin();
  plot.kind = kind;
  plot.outer = outer;
  if (outer != nullptr) outer->users++;
  return &plot;
}

void Plots::adopt(Plot& plot, Block* block, Stream& stream) {
  const bool stitched = block->source == Source::Stitch;
  try {
    plot.work.reserve(1);
    if (!stitched) plot.pieces.emplace(0, block);
    for (Block* piece = stitched ? block->use.nextPiece : nullptr; piece != nullptr;
         piece = piece->use.nextPiece) {
      plot.pieces.emplace(piece->use.requested, piece);
    }
  } catch (...) {
    plot.pieces.clear();
    arena_.pledge(block, stream);
    arena_.takeBack(block);
    throw;
  }
  plot.address = block->address;
  plot.size = block->size;
  if (stitched) {
    plot.stitched = block;
    block->state = BlockState::Taken;
    block->size = 0;
    block->use.nextPiece = nullptr;
    noteWork(plot, stream.index, {stream.stamp(), 0, kMaxLimit});
  } else if (const Pending pending = block->free.pending; pending.epoch != 0) {
    noteWork(
        plot, block->stream,
        {pending.epoch, excess(pending.begin, plot.address), excess(pending.end, plot.address)});
  }
}

void Plots::noteWork(Plot& plot, StreamIndex stream, const Pending& pending) noexcept {
  Streams& streams = arena_.heap.streams();
  for (Plot::Work& work : plot.work) {
    if (work.stream != stream) continue;
    if (streams[stream].isComplete(work.pending.epoch)) work.pending = kNothingPending;
    return work.pending.add(pending);
  }
  try {
    plot.work.push_back({stream, pending});
  } catch (const std::bad_alloc&) {
    streams[kUnknownIndex].onlyInCalls = false;
    plot.work.assign(1, {kUnknownIndex, {streams[kUnknownIndex].stamp(), 0, kMaxLimit}});
  }
}

Stream* Plots::lastForeignStream() const {
  Stream& stream = arena_.heap.streams()[lastStream_];
  return stream.kind == StreamKind::Foreign && lastStream_ != kUnknownIndex ? &stream : nullptr;
}

Block* Plots::place(Plot& plot, Size size) {
  std::size_t depth = 0;
  for (const Plot* one = &plot; one != nullptr; one = one->outer) depth++;
  arena_.heap.prepare(depth);
  Block* first = nullptr;
  Block** link = &first;
  bool paid = false;
  for (Plot* one = &plot; one != nullptr; one = one->outer) {
    if (paid && one->kind != Plot::Kind::Measure) continue;
    paid = paid || one->kind == Plot::Kind::Own;
    *link = placeInOne(*one, size);
    link = &(*link)->use.nextPiece;
  }
  *link = nullptr;
  return first;
}

Block* Plots::placeInOne(Plot& plot, Size size) {
  Block* span = Bins::bestFitInTree(plot.holes, size);
  if (span == nullptr) {
    span = arena_.heap.records().take();
    span->address = plot.top();
    span->size = size;
    span->prev = std::exchange(plot.last, span);
    span->next = nullptr;
    if (span->prev != nullptr) span->prev->next = span;
  } else {
    Bins::removeFromTree(&plot.holes, span);
    if (span->size > size) Bins::insertInTree(&plot.holes, arena_.heap.split(span, size));
  }
  span->state = BlockState::Taken;
  span->source = Source::Nowhere;
  span->use.plot = &plot;
  plot.users++;
  return span;
}

Block* Plots::withMemory(Block* span) {
  while (span != nullptr && span->use.plot->size == 0) span = outerSpan(span);
  return span;
}

Answer Plots::draw(Block& span, Miss& miss) {
  Plot& plot = *span.use.plot;
  Streams& streams = arena_.heap.streams();
  for (const auto& [index, pending] : plot.work) {
    Stream& other = streams[index];
    if (&other == miss.stream || other.isComplete(pending.epoch)) continue;
    if (!overlaps(pending, span.address, span.end())) continue;
    noticeCapture(streams.device(), miss);
    other.poll();
    if (other.isComplete(pending.epoch)) continue;
    if (miss.canFollow() && other.orderBefore(miss.handle)) continue;
    const bool fences = streams.device().fencesAreHarmless() || miss.lastResort;
    auto need = other.observable() ? waitForFrees(streams, miss.allowance, false)
                : fences           ? waitForDevice(streams, miss.allowance)
                                   : nullptr;
    if (need) miss.allowance.beforeWaiting();
    return need;
  }
  arena_.heap.prepare(1);
  Block* buffer = arena_.heap.records().take();
  buffer->address = plot.address + span.address;
  buffer->size = span.size;
  buffer->source = span.source = Source::Plot;
  buffer->use.plot = &plot;
  return buffer;
}

void Plots::notePeaks(const Block* span) noexcept {
  for (; span != nullptr; span = outerSpan(span)) {
    span->use.plot->peak = std::max(span->use.plot->peak, span->end());
  }
}

void Plots::letGo(Block* buffer) noexcept {
  if (buffer->source == Source::Plot) {
    Plot& plot = *buffer->use.plot;
    const Size begin = buffer->address - plot.address;
    const auto note = [&](Stream& stream) {
      noteWork(plot, stream.index, {stream.stamp(), begin, begin + buffer->size});
    };
    note(arena_.heap.streams()[buffer->stream]);
    arena_.deferrals.takeUses(buffer, note);
    buffer->source = Source::Nowhere;
    if (plot.size == 0) {
      forEachPiece(plot, begin, begin + buffer->size, [&](Size offset, Block* piece) {
        if (--buffersIn(piece) == 0) givePiece(plot, offset, piece);
      });
    }
  }
  unplace(records_.at(std::exchange(buffer->use.span, 0)));
}

void Plots::unplace(Block* span) noexcept {
  while (span != nullptr) removeSpan(std::exchange(span, outerSpan(span)));
}

// A hole among spans is Claimed, so that the heap never takes it for one of its own.
void Plots::removeSpan(Block* span) noexcept {
  Plot& plot = *span->use.plot;
  const auto takeHole = [&](Block* block) {
    const bool hole = block != nullptr && block->state == BlockState::Claimed;
    if (hole) Bins::removeFromTree(&plot.holes, block);
    return hole;
  };
  if (takeHole(span->next)) arena_.heap.absorbNext(span);
  if (takeHole(span->prev)) arena_.heap.absorbNext(span = span->prev);
  span->state = BlockState::Claimed;
  if (span->next != nullptr) {
    Bins::insertInTree(&plot.holes, span);
  } else {
    plot.last = span->prev;
    if (plot.last != nullptr) plot.last->next = nullptr;
    arena_.heap.records().recycle(span);
  }
  dropUser(&plot);
}

void Plots::dropUser(Plot* plot) noexcept {
  while (plot != nullptr && --plot->users == 0) all_.erase(std::exchange(plot, plot->outer)->self);
}

void Plots::close(Plot& plot) noexcept {
  dissolve(plot);
  dropUser(&plot);
}

void Plots::dissolve(Plot& plot) noexcept {
  if (std::exchange(plot.size, 0) == 0) return;
  Streams& streams = arena_.heap.streams();
  try {
    for (const Block* span = plot.last; span != nullptr; span = span->prev) {
      if (!isDrawn(span)) continue;
      cutAt(plot, span->end());
      cutAt(plot, span->address);
    }
    // Memory that is known to be idle makes the next work wait for no stream.
    for (const Plot::Work& work : plot.work) {
      if (streams.several() && !streams.device().faulted()) streams[work.stream].poll();
    }
  } catch (const std::exception&) {
    // The pieces are only coarser, or go back later.
  }
  for (const auto& [offset, piece] : plot.pieces) buffersIn(piece) = 0;
  for (const Block* span = plot.last; span != nullptr; span = span->prev) {
    if (!isDrawn(span)) continue;
    forEachPiece(plot, span->address, span->end(),
                 [](Size /*offset*/, Block* piece) { buffersIn(piece)++; });
  }
  forEachPiece(plot, 0, kMaxLimit, [&](Size offset, Block* piece) {
    if (buffersIn(piece) == 0) givePiece(plot, offset, piece);
  });
}

// A page is used through one address at a time, so stitched memory is cut only between pages.
void Plots::cutAt(Plot& plot, Size offset) {
  Heap& heap = arena_.heap;
  const auto cut = [&](Address (PageTable::*round)(Address) const) {
    const auto [begin, piece] = *std::prev(plot.pieces.upper_bound(offset));
    Address at = piece->address + offset - begin;
    if (plot.stitched != nullptr && at < piece->end()) at = (heap.pages()->*round)(at);
    if (at <= piece->address || at >= piece->end()) return;
    heap.prepare(1);
    Block*& rest = plot.pieces[begin + at - piece->address];
    rest = heap.split(piece, at - piece->address);
  };
  cut(&PageTable::ceiling);
  cut(&PageTable::floor);
}

void Plots::givePiece(Plot& plot, Size offset, Block* piece) noexcept {
  plot.pieces.erase(offset);
  piece->source = Source::Heap;
  if (!giveAfterWork(plot, piece, offset, offset + piece->size)) {
    // An idle block takes in no stream's neighbours.
    StreamIndex stream = kIdleIndex;
    for (const Block* neighbour : {piece->prev, piece->next}) {
      if (isFree(neighbour) && neighbour->stream != kIdleIndex) stream = neighbour->stream;
    }
    arena_.heap.giveAs(piece, stream, kNothingPending);
  }
  Block* stitched = plot.pieces.empty() ? std::exchange(plot.stitched, nullptr) : nullptr;
  if (stitched != nullptr && !giveAfterWork(plot, stitched, 0, kMaxLimit)) {
    arena_.backing->unjoin(stitched, arena_.heap.streams()[kDefaultIndex]);
  }
}

// As a buffer of every stream that may be using the range. False if there is none.
bool Plots::giveAfterWork(const Plot& plot, Block* block, Size begin, Size end) noexcept {
  Streams& streams = arena_.heap.streams();
  for (const auto& [index, pending] : plot.work) {
    if (streams[index].isComplete(pending.epoch) || !overlaps(pending, begin, end)) continue;
    if (block->state != BlockState::Pledged) {
      arena_.pledge(block, streams[lastStream_ = index]);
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
  if (block->state != BlockState::Pledged) return false;
  arena_.takeBack(block);
  return true;
}

}  // namespace vrampool
