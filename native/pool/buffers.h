// The life of a buffer, from the moment that it has memory until that memory goes back.
#pragma once

#include "pool/parts.h"

namespace vrampool {

/// It keeps a buffer's record, the accounts, the graphs and the trace in step. It needs the pool's
/// lock and never lets go of it. The inline methods are the path of a cache hit.
class Buffers {
 public:
  explicit Buffers(Parts& parts) : parts_(parts) {}

  /// Throws Error(Freed) unless the handle names a buffer in this state.
  [[nodiscard]] Block* find(Handle handle, BlockState state = BlockState::Live) const {
    Block* block = parts_.records.at(handle.index);
    if (block == nullptr || block->generation != handle.generation || block->state != state) {
      throwFreed(state);
    }
    return block;
  }
  /// Also throws Error(Asleep), if the buffer is a resident of a sleeping model.
  [[nodiscard]] Block* findAwake(Handle handle) const;

  /// Hands a pending block to its user. From now on the accounts and the trace have it.
  Allocation commit(Block* block, const Request& request, TagId tag,
                    Budget* budget = nullptr) noexcept {
    UseFields& use = block->use;
    block->state = BlockState::Live;
    use.requested = request.bytes;
    use.budget = kNoBudget;
    use.tag = tag;
    use.owner = request.owner;
    use.model = kNoModel;
    const BudgetId traced = budget != nullptr ? charge(block, *budget) : kNoBudget;
    parts_.ledger.add(use);
    parts_.notifier.recordAlloc(*block, traced);
    return {{block->index, block->generation}, block->address};
  }

  /// The handle is stale at once. The memory follows when no graph, copy or other stream uses it.
  void free(Block* block) noexcept {
    block->generation++;
    if (parts_.graphs.keeps(block)) return;
    parts_.notifier.record(TraceOp::Free, 0, kNoTag, block->index);
    if (block->use.budget == kNoBudget) {
      parts_.ledger.remove(block->use);
      parts_.arenas.shared().takeBack(block);
    } else {
      freeCharged(parts_, block);
    }
    parts_.notifier.announceRoom();
  }
  /// For a buffer that no queued work uses, so that any stream may have its memory at once.
  void freeFinished(Block* block) noexcept;
  /// Frees the owner's buffers, and releases its graphs.
  void freeAllOf(OwnerId owner) noexcept;

  /// The memory will not be reused before the work that `stream` has queued by the free is done.
  void addUse(Block* block, Stream& stream);
  void endInFlightUse(Block* block) noexcept;

  Handle transfer(Handle buffer);
  BufferInfo receive(Handle token, OwnerId owner);

  /// With `anyStream`, launches may be queued on streams that the pool does not know.
  void releaseGraph(GraphId graph, bool anyStream = false) noexcept;

 private:
  [[noreturn]] static void throwFreed(BlockState expected);
  /// Draws the buffer on the budget, and returns the id under which a trace shows that.
  BudgetId charge(Block* block, Budget& budget) noexcept;
  static void freeCharged(Parts& parts, Block* block) noexcept;

  Parts& parts_;
};

}  // namespace vrampool
