#include "pool/buffers.h"

#include <utility>

namespace vrampool {
namespace {

bool isResident(const UseFields& use) { return use.model != kNoModel && use.role != Role::Running; }

}  // namespace

void Buffers::throwFreed(BlockState expected) {
  throw Error(ErrorCode::Freed, expected == BlockState::Live
                                    ? "The buffer was already freed or transferred."
                                    : "The token was already received.");
}

Block* Buffers::findAwake(Handle handle) const {
  Block* block = find(handle);
  if (isResident(block->use)) parts_.models[block->use.model].requireAwake(block->use.requested);
  return block;
}

BudgetId Buffers::charge(Block* block, Budget& budget) noexcept {
  UseFields& use = block->use;
  Budget& payer = *budget.payer;
  Reservations::notePeaks(parts_.records.at(use.suballocation));
  use.budget = payer.id;
  use.model = budget.model;
  use.role = budget.role;
  parts_.quota.draw(payer, use.tag, use.allocated());
  parts_.ledger.countForModel(use, 1);
  parts_.models[use.model].countScratch(*block, 1);
  return payer.traced() ? payer.id : kNoBudget;
}

void Buffers::freeCharged(Parts& parts, Block* block) noexcept {
  const UseFields& use = block->use;
  Model& model = parts.models[use.model];
  Arena& arena = parts.arenas.of(*block);
  // A buffer may outlive its budget.
  if (Budget* payer = parts.quota.findBudget(use.budget))
    parts.quota.draw(*payer, use.tag, -use.allocated());
  parts.ledger.countForModel(use, kMinus);
  model.countScratch(*block, kMinus);
  const bool detached = model.detached() && &arena == model.arena();
  if (detached) model.residency().forget(*block, parts.ledger);
  parts.ledger.remove(use);
  if (detached) return arena.takeBackIdle(block);
  if (use.suballocation != 0 && arena.deferrals.inFlightUsesOf(block) == 0)
    parts.reservations.letGo(block);
  arena.takeBack(block);
}

// A bucket goes back to its slab, which stays its stream's.
void Buffers::freeFinished(Block* block) noexcept {
  if (block->source != Source::Slab) {
    parts_.streams[std::exchange(block->stream, kIdleIndex)].users--;
    parts_.streams[kIdleIndex].users++;
  }
  free(block);
}

void Buffers::freeAllOf(OwnerId owner) noexcept {
  while (const auto graph = parts_.graphs.oneOf(owner)) releaseGraph(*graph);
  parts_.records.forEach([&](Block& block) {
    if (block.state == BlockState::Live && block.use.owner == owner) free(&block);
  });
}

void Buffers::addUse(Block* block, Stream& stream) {
  if (stream.index != block->stream) parts_.arenas.of(*block).deferrals.addUse(block, stream);
}

void Buffers::endInFlightUse(Block* block) noexcept {
  Arena& arena = parts_.arenas.of(*block);
  // The use kept a freed buffer's memory from others, or the buffer's model from leaving.
  const bool makesRoom = block->isDeferred() || block->use.model != kNoModel;
  const bool last = block->isDeferred() && arena.deferrals.inFlightUsesOf(block) == 1;
  if (last && block->use.suballocation != 0) parts_.reservations.letGo(block);
  arena.endInFlightUse(block);
  if (makesRoom) parts_.notifier.announceRoom();
}

Handle Buffers::transfer(Handle buffer) {
  Block* block = find(buffer);
  if (isResident(block->use)) {
    throw Error(ErrorCode::InvalidArgument,
                "The buffer is a resident of the model " +
                    quote(parts_.models[block->use.model].name()) +
                    ", and sleeps and ends with that, so it cannot be transferred.");
  }
  block->state = BlockState::InTransit;
  block->use.owner = kNoOwner;
  return {block->index, ++block->generation};
}

BufferInfo Buffers::receive(Handle token, OwnerId owner) {
  Block* block = find(token, BlockState::InTransit);
  // The receiver does not have the sender's stream, so its work goes to the default one.
  addUse(block, parts_.streams[kDefaultIndex]);
  block->state = BlockState::Live;
  block->use.owner = owner;
  block->generation++;
  return {{block->index, block->generation}, block->address, block->use.requested, block->use.tag};
}

void Buffers::releaseGraph(GraphId graph, bool anyStream) noexcept {
  Stream& unknown = parts_.streams[kUnknownIndex];
  parts_.graphs.release(graph, [&](Block* buffer, bool freed) {
    try {
      if (anyStream) {
        unknown.onlyInCalls = false;
        parts_.arenas.of(*buffer).deferrals.addUse(buffer, unknown);
      }
      if (freed) free(buffer);
    } catch (const std::bad_alloc&) {
      // A buffer that cannot be deferred stays until the pool closes.
    }
  });
}

}  // namespace vrampool
