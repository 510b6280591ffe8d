// What keeps a freed buffer from being reused: copies in flight, and work on other streams.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "alloc/heap/block.h"
#include "alloc/streams/streams.h"

namespace vrampool {

class Deferrals {
 public:
  struct Entry {
    Block* block = nullptr;
    std::uint32_t inFlightUses = 0;
    std::vector<Stamp> uses;  ///< The epochs are set when the buffer is let go.
    bool waitsForForeign = false;
    Entry* nextWaiting = nullptr;
  };

  explicit Deferrals(Streams& streams) : streams_(streams) {}

  void beginInFlightUse(Block* block) { entry(block).inFlightUses++; }
  /// True if the buffer was freed meanwhile and its memory can now be recycled.
  bool endInFlightUse(Block* block) noexcept;
  /// The memory will not be recycled before the work that `stream` has queued by the free.
  void addUse(Block* block, Stream& stream);
  /// Takes back what addUse() said, and passes each of those streams to `use`.
  template <class Use>
  void takeUses(const Block* block, const Use& use) {
    if (!block->use.tracked) return;
    for (const Stamp& stamp : std::exchange(entries_.find(block)->second.uses, {})) {
      streams_[stamp.stream].users--;
      use(streams_[stamp.stream]);
    }
  }
  [[nodiscard]] std::uint32_t inFlightUsesOf(const Block* block) const {
    return block->use.tracked ? entries_.find(block)->second.inFlightUses : 0;
  }
  /// Whether a copy uses any of the buffers, or with `freed`, any that has been freed.
  [[nodiscard]] bool anyInFlight(bool freed = false) const {
    return std::any_of(entries_.begin(), entries_.end(), [&](const auto& entry) {
      return entry.second.inFlightUses > 0 && (!freed || entry.first->isDeferred());
    });
  }
  /// Takes over a freed buffer that has an entry. True if its memory can be recycled at once.
  bool defer(Block* block) noexcept;

  /// Offers each buffer that waits only for streams to `claim`, which returns true if it recycles
  /// the buffer.
  template <class Claim>
  void sweep(const Claim& claim) {
    for (Entry** link = &waiting_; *link != nullptr;) {
      Entry& entry = **link;
      const Size size = entry.block->use.allocated();
      if (!claim(entry)) {
        link = &entry.nextWaiting;
        continue;
      }
      *link = entry.nextWaiting;
      deferredBytes_ -= size;
      if (entry.waitsForForeign) foreignBytes_ -= size;
      erase(entry);
    }
  }

  template <class Visit>
  void forEachWaiting(const Visit& visit) const {
    for (const Entry* entry = waiting_; entry != nullptr; entry = entry->nextWaiting) {
      visit(*entry->block);
    }
  }

  /// Whether any stream has completed work since the last call. If not, a sweep would find nothing.
  bool takeProgress();
  /// The deferred bytes that only a fence can free.
  [[nodiscard]] Size foreignBytes() const { return foreignBytes_; }
  [[nodiscard]] bool anyWaiting() const { return waiting_ != nullptr; }
  [[nodiscard]] Size deferredBytes() const { return deferredBytes_; }
  [[nodiscard]] const std::unordered_map<const Block*, Entry>& entries() const { return entries_; }

 private:
  Entry& entry(Block* block);
  bool letGo(Entry& entry) noexcept;
  void erase(Entry& entry) noexcept;

  Streams& streams_;
  std::unordered_map<const Block*, Entry> entries_;
  Entry* waiting_ = nullptr;
  Size deferredBytes_ = 0;
  Size foreignBytes_ = 0;
  Epoch progress_ = 0;
};

}  // namespace vrampool
