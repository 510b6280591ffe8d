#include "pool/sleep.h"

#include <algorithm>

#include "base/format.h"
#include "pool/stock.h"

namespace vrampool {
namespace {

using Part = SwapStore::Part;

/// An arena moves in parts of this size, each of which has whole pages.
constexpr Size kPartBytes = 64 * kMiB;
/// Copying a smaller hole costs less than a second copy.
constexpr Size kHoleWorthSkipping = 64 * kKiB;

/// A stream for one sleep or wake, so that it waits behind nobody's kernels.
/// Closing the pool waits for its end.
class CopyStream {
 public:
  explicit CopyStream(LockedPool& locked) : CopyStream(locked.pool()) {
    locked.goOutside([&](Device& device) { handle_ = device.createStream(); });
  }
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  ~CopyStream() {
    if (handle_) pool_.parts->device->destroyStream(*handle_);
    pool_.outside--;
    pool_.returned.notify_all();
  }

  [[nodiscard]] StreamHandle handle() const { return handle_.value_or(0); }

 private:
  // Once this has run, the destructor does too, whatever the other constructor throws.
  explicit CopyStream(PoolState& pool) : pool_(pool) { pool.outside++; }

  PoolState& pool_;
  std::optional<StreamHandle> handle_;
};

template <class Use>
void forEachBuffer(const Model& model, const Use& use) {
  for (const Block* block = model.arena->pages().first(); block != nullptr; block = block->next) {
    if (block->isLive()) use(*block);
  }
}

struct Parting {
  Address base;
  Size step;
  std::vector<Part> parts;

  [[nodiscard]] Address begin(std::size_t part) const { return base + part * step; }
};

// The live bytes of each part. The last part has the arena's last page.
Parting partingOf(const Model& model, Size smallestPage) {
  const PageBacking& pages = model.arena->pages();
  Parting parting{pages.range().address(), std::max(kPartBytes, smallestPage), {}};
  parting.parts.resize(roundUp(pages.end() - parting.base, parting.step) / parting.step);
  forEachBuffer(model, [&](const Block& buffer) {
    for (Address at = buffer.address; at < buffer.end();) {
      const std::size_t index = (at - parting.base) / parting.step;
      const Address end = std::min(buffer.end(), parting.begin(index + 1));
      Part& part = parting.parts[index];
      if (part.empty() || at - part.back().address - part.back().size >= kHoleWorthSkipping) {
        part.push_back({at, 0});
      }
      part.back().size = end - part.back().address;
      at = end;
    }
  });
  return parting;
}

// No call of a runtime is under way for a model that goes to sleep, whatever other models do.
bool needsFence(const Parts& parts, const Model& model) {
  const auto unproven = [&](StreamIndex index) {
    const Stream& stream = parts.streams[index];
    return stream.kind == StreamKind::Foreign ? !parts.streams.finishesWithCalls(stream)
                                              : !stream.observable();
  };
  const Arena& arena = *model.arena;
  std::vector<bool> involved(parts.streams.size());
  for (const Block* block = arena.pages().first(); block != nullptr; block = block->next) {
    const bool pending =
        isFree(block) && !parts.streams.isComplete({block->stream, block->free.pending.epoch});
    if (block->isBuffer() || pending) involved[block->stream] = true;
  }
  for (const auto& [block, entry] : arena.deferrals.entries()) {
    for (const Stamp& use : entry.uses) involved[use.stream] = true;
  }
  for (std::size_t index = 0; index < involved.size(); index++) {
    if (involved[index] && index != kIdleIndex && unproven(index)) return true;
  }
  return false;
}

// A deferred buffer goes back to its own stream, which may then need a second wait.
void finishWork(LockedPool& locked, Model& model) {
  locked.pool().settleCalls();
  for (int waits = 0; waits < 2; waits++) {
    const bool deferred = model.arena->deferrals.anyWaiting();
    if (locked->device->fencesAreHarmless() || needsFence(*locked.pool().parts, model)) {
      locked.requireFence("The model " + quote(model.name) +
                          " has work on a stream that the pool cannot watch, so its sleep");
    } else {
      locked.awaitKnownStreams();
    }
    model.arena->collectDeferred();
    if (!deferred) return;
  }
}

// Pages come from sleeps that are under way, before any arena loses its cache.
bool bringBack(LockedPool& locked, PageBacking& pages, Address begin, Address end) {
  const PageStore& store = locked->store;
  const Size bytes = pages.awayBytes(begin, end);
  const auto fits = [&] { return bytes <= store.room(locked->ceiling()); };
  for (bool looked = false; bytes > 0;) {
    locked->device->requireHealthy();
    locked.await([&] { return fits() || locked.pool().sleeps == 0; });
    if (fits()) {
      if (locked.execute(pages.bringBack(begin, end))) break;
    } else if (store.refused() && !std::exchange(looked, true)) {
      locked.execute(locked->store.look());
    } else if (!gatherFreePages(locked, bytes, nullptr, true) && !locked.awaitClaim() &&
               !locked.askGroup(locked->usedBytes() + pages.awayBytes())) {
      return false;
    }
  }
  return true;
}

}  // namespace

void putToSleep(LockedPool& locked, ModelId id) {
  Model& model = locked->models[id];
  Arena& arena = *model.arena;
  locked->device->requireHealthy();
  if (!model.away) {
    const auto anchored = [](const auto& entry) { return entry.second.anchors > 0; };
    const auto& entries = arena.deferrals.entries();
    locked.await([&] { return std::none_of(entries.begin(), entries.end(), anchored); });
    finishWork(locked, model);
  }
  releaseFreePages(locked, arena, kMaxLimit, Destination::Store);

  const CopyStream stream(locked);
  if (!model.away) {
    const std::vector<Part> parts = partingOf(model, locked->store.smallestPage()).parts;
    locked.goOutside([&, &store = locked->swapStore](Device& /*device*/) {
      model.copy = std::make_unique<SwapStore::Copy>(store, parts);
    });
    locked.await([&] { return !arena.backing->remapping(); });
    model.away = true;
    forEachBuffer(model, [&](const Block& buffer) {
      locked->ledger.remove(buffer.use);
      locked->ledger.countSaved(buffer.use, 1);
      model.awayBytes += buffer.use.allocated();
    });
    // Others may be using its pages before the sleep has ended.
    if (model.state == ModelState::Awake) locked.pool().setState(id, ModelState::Asleep);
    locked.pool().observers.announceRoom();
  }
  const Parting parting = partingOf(model, locked->store.smallestPage());
  for (std::size_t part = 0; part < parting.parts.size(); part++) {
    if (!parting.parts[part].empty()) {
      locked.goOutside([&](Device& /*device*/) {
        model.copy->save(part, parting.parts[part], stream.handle());
      });
    }
    locked.execute(arena.pages().sendAway(parting.begin(part), parting.begin(part + 1)));
    locked.pool().returned.notify_all();
  }
}

bool wakeUp(LockedPool& locked, Model& model, BudgetId budget) {
  PageBacking& pages = model.arena->pages();
  locked->device->requireHealthy();
  releaseFreePages(locked, *model.arena, kMaxLimit, Destination::Store);
  const Parting parting = partingOf(model, locked->store.smallestPage());
  const CopyStream stream(locked);
  for (std::size_t part = 0; part < parting.parts.size(); part++) {
    const Size before = pages.awayBytes();
    if (!bringBack(locked, pages, parting.begin(part), parting.begin(part + 1))) return false;
    if (Budget* own = locked->quota.findBudget(budget)) own->mapped += before - pages.awayBytes();
    if (parting.parts[part].empty()) continue;
    locked.goOutside([&](Device& /*device*/) {
      model.copy->restore(part, parting.parts[part], stream.handle());
    });
  }
  forEachBuffer(model, [&](const Block& buffer) {
    locked->ledger.countSaved(buffer.use, kMinus);
    locked->ledger.add(buffer.use);
  });
  if (Budget* own = locked->quota.findBudget(budget)) {
    locked->quota.draw(*own, kNoTag, std::exchange(own->mapped, 0));
  }
  model.away = false;
  model.awayBytes = 0;
  dropCopy(locked, model);
  return true;
}

void dropCopy(LockedPool& locked, Model& model) {
  locked.goOutside([&](Device& /*device*/) { model.copy.reset(); });
}

}  // namespace vrampool
