#include "alloc/arena/arena.h"

#include <algorithm>
#include <utility>

#include "alloc/arena/fence.h"
#include "alloc/backing/segment_backing.h"
#include "base/error.h"

namespace vrampool {
namespace {

/// Frees by other threads during a fence can call for another.
constexpr int kMaxFences = 3;
/// Chunks grow to the size of a page, or to this if pages are smaller.
constexpr Size kChunkBeyondPage = 32 * kMiB;

}  // namespace

void refuseUndeclaredCapture() {
  throw Error(ErrorCode::InvalidArgument,
              "The stream is capturing a CUDA graph that the pool was not told of, so it could "
              "reuse the graph's memory. Capture inside pool.capture(stream, fn).");
}

// Hits do not ask about the pool's own streams, so serving their misses would hide the mistake.
void noticeCapture(Device& device, Miss& miss) {
  if (!miss.canFollow() || !device.isCapturing(miss.handle)) return;
  if (miss.stream->kind == StreamKind::Owned) refuseUndeclaredCapture();
  miss.capturing = true;
  miss.allowance.mayFence = false;
}

Arena::Arena(RecordTable& records, Streams& streams, PageStore& store, const Options& options,
             AddressRange&& range)
    : heap(records, streams),
      slabs(heap),
      deferrals(streams),
      streams_(streams),
      store_(store),
      options_(options),
      handover_(heap, store.smallestPage()),
      largestBucket_(options.bucketsPerAlloc > 1 ? kLargestBucket : 0),
      largestChunk_(store.segments() || options.ofModel
                        ? 0
                        : std::max(store.firstPageSize(options.limit), kChunkBeyondPage)),
      wholeFrom_(wholeThreshold()) {
  prepareStreams(streams.size());
  if (store.segments()) {
    backing = std::make_unique<SegmentBacking>(heap, store);
  } else {
    backing = std::make_unique<PageBacking>(heap, store, std::move(range), options.limit,
                                            options.ofModel);
  }
}

void Arena::prepareStreams(std::size_t count) {
  heap.prepareStreams(count);
  slabs.prepareStreams(count);
}

Size Arena::wholeThreshold() const {
  return options_.maxSplitSize != 0 ? std::max(options_.maxSplitSize, kLargestSmall + 1) : kNever;
}

Block* Arena::takeFromNewSlab(Stream& stream, Size size) {
  slabs.prepare();
  Block* memory = place(stream, size * options_.bucketsPerAlloc, false);
  return memory != nullptr ? slabs.take(slabs.open(stream, size, memory)) : nullptr;
}

// A pool gathers what other streams have freed when it starts again from empty and, near its limit,
// before it cuts into the top. A workload that repeats is then placed the same way each time.
bool Arena::shouldPollFirst(const Stream& stream, Size size) const {
  const auto unused = [](const auto& other) { return other->users == 0; };
  const auto hasBlocks = [&](const auto& other) {
    return other->index != stream.index && other->index != kIdleIndex &&
           heap.hasBlocks(other->index);
  };
  const bool cutsTop = pressed_ && size > kLargestSmall &&
                       heap.find(stream.index, SizeClass::Large, size) == nullptr;
  return (cutsTop || std::all_of(streams_.begin(), streams_.end(), unused)) &&
         std::any_of(streams_.begin(), streams_.end(), hasBlocks);
}

Block* Arena::takeWhole(Stream& stream, Size size) {
  Block* kept = heap.find(stream.index, SizeClass::Whole, size);
  if (kept == nullptr || kept->size - size >= kWholeSlack) return nullptr;
  return heap.takeFromWhole(kept, size);
}

void Arena::recycleUnusual(Block* block, Stream& stream) noexcept {
  if (block->source == Source::Heap) return heap.giveWhole(block, stream, kWholeSlack);
  if (block->source == Source::Stitch) return backing->unjoin(block, stream);
  if (block->isExternal()) store_.countExternal(-block->use.allocated());
  heap.records().recycle(block);
}

void Arena::takeBackIdle(Block* block) noexcept {
  if (block->use.tracked && !deferrals.defer(block)) {
    deferrals.sweep([block](const Deferrals::Entry& entry) { return entry.block == block; });
  }
  streams_[block->stream].users--;
  inUse_[sizeClassOf(block->size)] -= block->size;
  heap.giveAs(block, kIdleIndex, kNothingPending);
}

void Arena::endInFlightUse(Block* block) noexcept {
  if (deferrals.endInFlightUse(block)) recycle(block, streams_[block->stream]);
}

// Once a driver operation is executed, the request starts again from the cache.
Answer Arena::miss(Miss& miss) {
  noticeCapture(store_.device(), miss);
  for (const auto step : {
           &Arena::stopIfHopeless,
           &Arena::takeWhatOthersFinished,
           &Arena::fenceForeignStreams,
           &Arena::squeezeIntoReserve,
           &Arena::grow,
           // From here on, memory is short.
           &Arena::squeezeOrGrow,
           &Arena::giveUpWholeBlocks,
           &Arena::borrowOneBlock,
           &Arena::joinLargeBlocks,
           &Arena::joinAllBlocks,
           &Arena::tradeSegments,
           &Arena::fenceBusyMemory,
           &Arena::askDeviceAgain,
       }) {
    if (Answer answer = (this->*step)(miss)) return answer;
  }
  return {};
}

Answer Arena::stopIfHopeless(Miss& miss) {
  const Size room = store_.room(miss.allowance.limit);
  if (miss.size <= room || miss.size <= room + heap.wholeBytes()) return {};
  if (miss.size <= capacity(room).largestRequest) return {};
  Answer answer = askDeviceAgain(miss);
  return answer ? std::move(answer) : Answer::notNow();
}

Answer Arena::takeWhatOthersFinished(Miss& miss) {
  collect(*miss.stream, Reach::Largest);
  return takeCached(*miss.stream, miss.size);
}

// A runtime that is between runs, or gone, should not make the pool grow. On a GPU it does, since a
// fence could spoil somebody's capture. Only a cache of stitches that cannot shrink leaves no
// choice.
Answer Arena::fenceForeignStreams(Miss& miss) {
  const bool helps = store_.device().fencesAreHarmless() &&
                     (handover_.foreignHasFit(*miss.stream, sizeClassOf(miss.size), miss.size) ||
                      deferrals.foreignBytes() >= miss.size);
  return helps || backing->takeFenceRequest() ? waitForWork(miss, true) : Answer();
}

Answer Arena::squeezeIntoReserve(Miss& miss) {
  return store_.reserved() <= miss.allowance.reserve ? squeeze(miss) : nullptr;
}

// Grows by a whole slab or chunk, so that the next requests of this size are hits.
Answer Arena::grow(Miss& miss) {
  const Size buckets = fitsBucket(*miss.stream, miss.size) ? options_.bucketsPerAlloc : 1;
  auto operation = backing->grow(miss, chunkFor(miss.size * buckets), Reach::Largest);
  // The next request that a kept block does not suit would end the keeping anyway.
  const bool lastGrowth = wholeFrom_ != kNever && store_.room(miss.allowance.limit) < wholeFrom_;
  if (operation && lastGrowth && !store_.segments()) stopKeepingWhole();
  return operation;
}

// Any free block will do, without a slab or a whole chunk.
Block* Arena::squeeze(const Miss& miss) {
  heap.prepare(kRecordsPerHit);
  return place(*miss.stream, miss.size, true);
}

Answer Arena::squeezeOrGrow(Miss& miss) {
  if (Block* block = squeeze(miss)) return block;
  return backing->grow(miss, miss.size, Reach::All);
}

// With pages, stitching serves the same end as keeping blocks whole.
void Arena::stopKeepingWhole() {
  wholeFrom_ = kNever;
  pressed_ = true;
  heap.dissolve(SizeClass::Whole);
}

// With segments, kept blocks are traded for new segments, but only once: a workload that came back
// to them would otherwise do so for ever.
Answer Arena::giveUpWholeBlocks(Miss& miss) {
  const bool keeping = wholeFrom_ != kNever;
  Answer trade = keeping && !pressed_ ? tradeSegments(miss) : Answer();
  pressed_ = !trade || miss.trades > 0;
  if (trade || !keeping) return trade;
  if (!store_.segments()) wholeFrom_ = kNever;
  heap.dissolve(SizeClass::Whole);
  return squeezeOrGrow(miss);
}

Answer Arena::borrowOneBlock(Miss& miss) {
  const bool borrowed = miss.canFollow() && handover_.borrowFit(*miss.stream, miss.handle,
                                                                sizeClassOf(miss.size), miss.size);
  return borrowed ? squeeze(miss) : nullptr;
}

Answer Arena::joinLargeBlocks(Miss& miss) { return borrowAndJoin(miss, Reach::Largest); }

// Also gives up unused buckets and the free parts of chunks.
Answer Arena::joinAllBlocks(Miss& miss) {
  slabs.shrink();
  dissolveSlabsFor(miss.size);
  for (const SizeClass sizeClass : kChunkedClasses) heap.dissolve(sizeClass);
  collect(*miss.stream, Reach::All);
  return borrowAndJoin(miss, Reach::All);
}

Answer Arena::borrowAndJoin(Miss& miss, Reach reach) {
  borrow(miss, reach);
  if (Answer answer = squeezeOrGrow(miss)) return answer;
  return backing->join(miss);
}

// One of each stream, since the request may be unable to wait for some of them.
void Arena::dissolveSlabsFor(Size size) {
  for (const auto& stream : streams_) {
    Slab* slab = nullptr;
    for (Size bucket = size; slab == nullptr && bucket <= kLargestBucket; bucket += kAlignment) {
      slab = slabs.withRoom(stream->index, bucket);
    }
    if (slab == nullptr) continue;
    const Block* memory = slab->memory;
    backing->replaceFirst(memory, slabs.dissolve(slab));
  }
}

Answer Arena::tradeSegments(Miss& miss) {
  if (!store_.segments()) return {};
  collect(streams_[kIdleIndex], Reach::Largest);
  return backing->trade(miss);
}

// Some memory can be had only once its work has really ended.
Answer Arena::fenceBusyMemory(Miss& miss) {
  const auto helps = [&](const std::unique_ptr<Stream>& owner) {
    const bool usable = owner.get() == miss.stream && !store_.segments() && !miss.mappingRefused();
    return owner->busy() && !usable && heap.hasBlocks(owner->index);
  };
  const bool anyHelps = std::any_of(streams_.begin(), streams_.end(), helps);
  return deferrals.anyWaiting() || anyHelps ? waitForWork(miss, miss.lastResort) : Answer();
}

Answer Arena::waitForWork(Miss& miss, bool lastResort) {
  if (miss.fences >= kMaxFences) return {};
  auto operation = waitForFrees(streams_, miss.allowance, lastResort);
  if (!operation) return {};
  miss.fences++;
  miss.allowance.beforeWaiting();
  miss.failedStitches = std::min(miss.failedStitches, 1);  // More of the cache can go now.
  return operation;
}

// The program that held the device's memory at the last refusal may have let go of it.
Answer Arena::askDeviceAgain(Miss& miss) {
  if (!miss.refusedBefore || std::exchange(miss.looked, true)) return {};
  return store_.look();
}

void Arena::collectDeferred() {
  if (!deferrals.anyWaiting()) return;
  for (const auto& stream : streams_) stream->poll();
  if (!deferrals.takeProgress()) return;
  deferrals.sweep([&](const Deferrals::Entry& entry) {
    const auto complete = [&](const Stamp& use) { return streams_.isComplete(use); };
    if (!std::all_of(entry.uses.begin(), entry.uses.end(), complete)) return false;
    recycle(entry.block, streams_[entry.block->stream]);
    return true;
  });
}

void Arena::collect(const Stream& taker, Reach reach) {
  collectDeferred();
  handover_.collect(taker, reach);
}

void Arena::borrow(const Miss& miss, Reach reach) {
  Stream& taker = *miss.stream;
  if (miss.canFollow() && deferrals.anyWaiting()) {
    // One wait for each stream covers all of its deferred buffers.
    std::vector<bool> ordered(streams_.size());
    const auto follow = [&](StreamIndex index) {
      if (index == taker.index || ordered[index]) return true;
      streams_[index].stamp();
      return static_cast<bool>(ordered[index] = streams_[index].orderBefore(miss.handle));
    };
    const auto followed = [&](const Stamp& use) {
      return streams_.isComplete(use) || follow(use.stream);
    };
    deferrals.sweep([&](const Deferrals::Entry& entry) {
      Block* block = entry.block;
      const bool safe =
          (block->source != Source::Slab || block->use.slab->stream() == taker.index) &&
          std::all_of(entry.uses.begin(), entry.uses.end(), followed) && follow(block->stream);
      if (safe) recycle(block, taker);
      return safe;
    });
  }
  heap.dissolve(SizeClass::Whole);
  if (miss.canFollow()) handover_.borrow(taker, miss.handle, reach);
}

void Arena::gatherIdle() {
  collect(streams_[kIdleIndex], Reach::All);
  heap.dissolve(SizeClass::Whole);

  // The free part of a chunk may be all that keeps a page.
  std::vector<Block*> parts;
  for (Block* seam : heap.seams()) parts.insert(parts.end(), {seam->prev, seam, seam->next});
  for (const SizeClass sizeClass : kChunkedClasses) {
    heap.descend(kIdleIndex, sizeClass, [&](Block* block) {
      parts.push_back(block);
      return block->size >= store_.smallestPage();
    });
  }
  for (Block* block : parts) {
    if (isFree(block) && block->stream == kIdleIndex && isChunked(block->sizeClass)) {
      heap.reassign(block, kIdleIndex, SizeClass::Large, kNothingPending);
    }
  }
}

std::unique_ptr<DriverOperation> Arena::release(Size most, Destination to) {
  auto operation = backing->release(most, to);
  if (operation) {
    wholeFrom_ = wholeThreshold();
    pressed_ = false;
  }
  return operation;
}

bool Arena::foreignHasMemory() const {
  return std::any_of(streams_.begin(), streams_.end(), [&](const auto& stream) {
    return stream->kind == StreamKind::Foreign && stream->busy() &&
           (heap.hasBlocks(stream->index) || deferrals.anyWaiting());
  });
}

bool Arena::takeOverFrom(Stream& stream) {
  handover_.collectFrom(stream, streams_[kIdleIndex], Reach::All);
  return !heap.hasBlocks(stream.index);
}

}  // namespace vrampool
