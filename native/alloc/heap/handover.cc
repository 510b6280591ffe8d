#include "alloc/heap/handover.h"

#include <algorithm>

namespace vrampool {
namespace {

constexpr std::size_t kSmallerBlocksInReach = 128;

}  // namespace

template <class Move>
void Handover::forBlocks(const Stream& owner, Reach reach, const Move& move) {
  // Large blocks last, since those that leave a chunk join them.
  for (auto next = kSizeClasses.rbegin(); next != kSizeClasses.rend(); ++next) {
    const SizeClass sizeClass = *next;
    blocks_.clear();
    std::size_t smaller = 0;
    heap_.descend(owner.index, sizeClass, [&](Block* block) {
      blocks_.push_back(block);
      return reach == Reach::All || block->size >= pageSize_ / 2 ||
             ++smaller < kSmallerBlocksInReach;
    });
    for (Block* block : blocks_) {
      // An earlier move may have merged this one away.
      if (isFree(block) && block->stream == owner.index && block->sizeClass == sizeClass)
        move(block);
    }
  }
}

void Handover::collect(const Stream& taker, Reach reach) {
  for (const auto& owner : heap_.streams()) {
    if (owner->index != taker.index) collectFrom(*owner, taker, reach);
  }
}

void Handover::collectFrom(Stream& owner, const Stream& taker, Reach reach) {
  if (owner.index == kIdleIndex || !heap_.hasBlocks(owner.index)) return;
  owner.poll();
  forBlocks(owner, reach, [&](Block* block) { settle(block, owner, taker); });
}

void Handover::settle(Block* block, const Stream& owner, const Stream& taker) {
  const Pending pending = block->free.pending;
  const Address begin = std::max(pending.begin, block->address);
  const Address end = std::min(pending.end, block->end());
  if (owner.isComplete(pending.epoch) || begin >= end) return makeIdle(block, taker);
  if (block->sizeClass != SizeClass::Large) return;

  // The block is busy, but what it merged with on either side need not be.
  heap_.prepare(2);
  heap_.unlink(block);
  Block* after = end < block->end() ? heap_.split(block, end - block->address) : nullptr;
  Block* busy = begin > block->address ? heap_.split(block, begin - block->address) : block;
  heap_.link(busy);
  for (Block* part : {after, busy != block ? block : nullptr}) {
    if (part == nullptr) continue;
    heap_.link(part);
    makeIdle(part, taker);
  }
}

void Handover::makeIdle(Block* block, const Stream& taker) {
  block = heap_.reassign(block, kIdleIndex, block->sizeClass, kNothingPending);
  const auto takers = [&](const Block* other) {
    return isFree(other) && other->stream == taker.index && other->sizeClass == block->sizeClass;
  };
  if (block->sizeClass != SizeClass::Whole && (takers(block->prev) || takers(block->next))) {
    heap_.reassign(block, taker.index, block->sizeClass, kNothingPending);
  }
}

Block* Handover::fitIn(const Stream& owner, SizeClass sizeClass, Size size) const {
  Block* block = heap_.bins(owner.index, sizeClass).bestFit(size);
  if (block == nullptr) block = heap_.bins(owner.index, SizeClass::Large).bestFit(size);
  if (block != nullptr) return block;
  Block* top = heap_.top();
  return top != nullptr && top->stream == owner.index && top->size >= size ? top : nullptr;
}

// The taker has waited for the block's work, so its own progress now covers that work.
void Handover::lend(Block* block, Stream& taker) {
  Pending pending = block->free.pending;
  if (pending.begin < pending.end) pending.epoch = taker.stamp();
  heap_.reassign(block, taker.index, block->sizeClass, pending);
}

bool Handover::borrowFit(Stream& taker, StreamHandle handle, SizeClass sizeClass, Size size) {
  for (const auto& owner : heap_.streams()) {
    Block* block = owner->index != taker.index ? fitIn(*owner, sizeClass, size) : nullptr;
    if (block == nullptr || !owner->orderBefore(handle)) continue;
    lend(block, taker);
    return true;
  }
  return false;
}

void Handover::borrow(Stream& taker, StreamHandle handle, Reach reach) {
  for (const auto& owner : heap_.streams()) {
    if (owner->index == taker.index || !heap_.hasBlocks(owner->index)) continue;
    if (!owner->orderBefore(handle)) continue;
    forBlocks(*owner, reach, [&](Block* block) { lend(block, taker); });
  }
}

bool Handover::foreignHasFit(const Stream& taker, SizeClass sizeClass, Size size) const {
  return std::any_of(heap_.streams().begin(), heap_.streams().end(), [&](const auto& owner) {
    return owner->index != taker.index && owner->kind == StreamKind::Foreign && owner->busy() &&
           fitIn(*owner, sizeClass, size) != nullptr;
  });
}

}  // namespace vrampool
