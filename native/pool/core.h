// What lies behind a Pool.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "accounts/quota.h"
#include "alloc/arena/reservations.h"
#include "base/lock.h"
#include "pool/graphs.h"
#include "pool/model.h"
#include "pool/observers.h"
#include "pool/pool_config.h"
#include "pool/reclaimer.h"
#include "pool/request.h"

namespace vrampool {

/// Everything that closing gives back.
struct Parts {
  Parts(std::shared_ptr<Device> opened, const PoolConfig& config, bool mixedPages);

  /// Throws Error(Freed) unless the handle names a buffer in this state.
  [[nodiscard]] Block* find(Handle handle, BlockState state = BlockState::Live) const {
    Block* block = records.at(handle.index);
    if (block == nullptr || block->generation != handle.generation || block->state != state) {
      throwFreed(state);
    }
    return block;
  }
  [[noreturn]] static void throwFreed(BlockState expected);

  /// The arena that a buffer lies in.
  Arena& arenaOf(const Block& buffer) {
    Model& model = models[buffer.use.model];
    return model.has(buffer) ? *model.arena : arena;
  }
  void addArena(Model& model, AddressRange&& range);
  /// Visits those that are not detached. `visit` may let go of the lock.
  template <class Visit>
  void forEachArena(const Visit& visit) {
    visit(arena);
    // NOLINTNEXTLINE(modernize-loop-convert): models may be added meanwhile.
    for (std::size_t id = 1; id < models.size(); id++) {
      if (models[id].arena && !models[id].residency.detached()) visit(*models[id].arena);
    }
  }
  /// The same with those that are.
  [[nodiscard]] std::vector<Arena*> allArenas();

  /// The limit, less what the other members of a group have.
  [[nodiscard]] Size ceiling() const { return std::min(quota.limit(), store.ceiling()); }
  /// What the pool has that it could neither release nor use again.
  Size usedBytes() { return excess(store.committed(), store.spare() + wholeBytes(nullptr)); }
  /// What the arenas, but for one, could give up in whole pages.
  Size wholeBytes(const Arena* except);
  /// The largest request that free memory and this much growth could serve.
  Size largestFit(Size growth);
  /// Freed, but not yet to be had.
  [[nodiscard]] Size deferredBytes();
  /// A copy is shown with its number only while that is needed to tell it from another model.
  [[nodiscard]] const std::string& shownName(ModelId id) const;

  /// Ends a buffer that has a budget or a model.
  void dropCharged(Block* block) noexcept;
  void unanchor(Block* block) noexcept;

  std::shared_ptr<Device> device;
  RecordTable records;
  Streams streams;
  PageStore store;
  Ledger ledger;
  Quota quota;
  Arena arena;  ///< The shared one.
  Reservations reservations;
  SwapStore swapStore;
  Graphs graphs{streams};
  std::unordered_set<const Block*> unguarded;  ///< Buffers that `debug` could not write to.
  std::deque<Model> models{1};                 ///< By id.
};

[[noreturn]] void refuseAsleep(const Model& model, Size bytes);
/// Throws Error(Asleep) if the buffer is a resident of a sleeping model.
void requireAwake(const Parts& parts, const Block& buffer);

struct PoolCore {
  /// Resolves the settings and opens the parts.
  PoolCore(const std::shared_ptr<Device>& device, const PoolConfig& asked, WarningSink sink);

  void requireOpen() const {
    if (closed) throwClosed();
  }
  [[noreturn]] static void throwClosed();

  /// Hands a pledged buffer to its user, in two steps. These and drop() need the lock and an open
  /// pool.
  static void describe(Block* block, const Request& request, TagId tag) noexcept {
    block->state = BlockState::Live;
    block->use.requested = request.bytes;
    block->use.budget = kNoBudget;
    block->use.tag = tag;
    block->use.owner = request.owner;
    block->use.model = kNoModel;
  }
  Allocation commit(Block* block, BudgetId recorded) noexcept {
    const UseFields& use = block->use;
    parts->ledger.add(use);
    if (observers.recorder != nullptr) {
      observers.recorder->onAlloc(block->index, use.requested, block->stream, use.tag, recorded);
    }
    return {{block->index, block->generation}, block->address};
  }

  /// Ends a buffer.
  void drop(Block* block) noexcept {
    block->generation++;
    if (parts->graphs.keeps(block)) return;
    if (observers.recorder != nullptr) observers.recorder->onFree(block->index);
    if (block->use.budget == kNoBudget) {
      parts->ledger.remove(block->use);
      parts->arena.takeBack(block);
    } else {
      parts->dropCharged(block);
    }
    observers.announceRoom();
  }

  /// With `anyStream`, launches may be queued on streams that the pool does not know.
  void releaseGraph(GraphId graph, bool anyStream = false) noexcept;
  /// Tells the group and the trace.
  void noteMove(ModelId id, TraceOp what, Size bytes) noexcept;
  /// Completes the streams that only calls of adapted runtimes use, if none is under way.
  void settleCalls() noexcept {
    if (calls == 0) parts->streams.settleCalls();
  }

  Lock lock;
  bool closed = false;
  Observers observers;
  std::optional<Parts> parts;  ///< Reset by Pool::close(), once nobody is outside.

  std::uint32_t outside = 0;  ///< Calls that use the parts and have let go of the lock.
  std::uint32_t claims = 0;   ///< Needs of those calls that keep memory from the others.
  std::uint64_t claimsEnded = 0;
  bool claimsWatched = false;   ///< A snapshot has seen a claim, so its end counts as room.
  std::uint32_t evictions = 0;  ///< That will give up pages.
  std::condition_variable_any returned;  ///< One of those calls is back.
  std::mutex reserving;
  std::uint32_t calls = 0;  ///< Of adapted runtimes, under way.
  CallId lastCall = kNoCall;
  std::function<void(ModelId)> dropScratch;
  Reclaimer* reclaimer = nullptr;

  PoolConfig config;
  std::string limitOrigin;
  Size askedLimit = 0;     ///< Before rounding down.
  Size leastPageSize = 0;  ///< That the device takes, or 0 if pages are not known to work.
  bool limitIsDevice = false;
  bool pagesFailed = false;
  DeviceInfo info;
  WarningSink warn;
  std::uint64_t outOfMemoryErrors = 0;
};

}  // namespace vrampool
