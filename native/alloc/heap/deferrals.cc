#include "alloc/heap/deferrals.h"

#include <algorithm>
#include <utility>

namespace vrampool {

Deferrals::Entry& Deferrals::entry(Block* block) {
  Entry& entry = entries_[block];
  entry.block = block;
  block->use.tracked = true;
  return entry;
}

bool Deferrals::endInFlightUse(Block* block) noexcept {
  Entry& entry = entries_.find(block)->second;
  if (--entry.inFlightUses > 0) return false;
  if (block->state == BlockState::InFlight) return letGo(entry);
  if (entry.uses.empty()) {
    block->use.tracked = false;
    erase(entry);
  }
  return false;
}

void Deferrals::addUse(Block* block, Stream& stream) {
  std::vector<Stamp>& uses = entry(block).uses;
  const auto same = [&](const Stamp& use) { return use.stream == stream.index; };
  if (std::any_of(uses.begin(), uses.end(), same)) return;
  uses.push_back({stream.index, 0});
  stream.users++;
}

bool Deferrals::defer(Block* block) noexcept {
  Entry& entry = entries_.find(block)->second;
  block->state = BlockState::InFlight;
  deferredBytes_ += block->use.allocated();
  return entry.inFlightUses == 0 && letGo(entry);
}

bool Deferrals::letGo(Entry& entry) noexcept {
  if (entry.uses.empty()) {
    deferredBytes_ -= entry.block->use.allocated();
    erase(entry);
    return true;
  }
  for (Stamp& use : entry.uses) {
    use.epoch = streams_[use.stream].stamp();
    entry.waitsForForeign =
        entry.waitsForForeign || streams_[use.stream].kind == StreamKind::Foreign;
  }
  if (entry.waitsForForeign) foreignBytes_ += entry.block->use.allocated();
  entry.block->state = BlockState::Waiting;
  entry.nextWaiting = waiting_;
  waiting_ = &entry;
  return false;
}

bool Deferrals::takeProgress() {
  Epoch progress = 0;
  for (const auto& stream : streams_) progress += stream->completed();
  return std::exchange(progress_, progress) != progress;
}

void Deferrals::erase(Entry& entry) noexcept {
  for (const Stamp& use : entry.uses) streams_[use.stream].users--;
  const Block* key = entry.block;
  entries_.erase(key);
}

}  // namespace vrampool
