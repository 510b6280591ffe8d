// Storage for block records.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "alloc/heap/block.h"

namespace vrampool {

/// The records of all of a pool's arenas, by index. They never move.
class RecordTable {
 public:
  static constexpr std::size_t kBatch = 256;
  using Batch = std::array<Block, kBatch>;

  Batch& addBatch();

  /// Null if there is no such record. Index 0 is never used.
  [[nodiscard]] Block* at(std::uint32_t index) const {
    const std::size_t position = index - 1U;
    if (position / kBatch >= batches_.size()) return nullptr;
    return &(*batches_[position / kBatch])[position % kBatch];
  }

  /// `visit` may add records.
  template <class Visit>
  void forEach(const Visit& visit) const {
    for (std::size_t i = 0, count = batches_.size(); i < count; i++) {
      for (Block& block : *batches_[i]) visit(block);
    }
  }

 private:
  std::vector<std::unique_ptr<Batch>> batches_;
};

/// One heap's records. An operation calls ensure() before it changes anything, so that running out
/// of host memory cannot stop it half way.
class Records {
 public:
  explicit Records(RecordTable& table) : table_(table) {}

  void ensure(std::size_t count) {
    while (spareCount_ < count) addBatch();
  }

  Block* take() {
    Block* block = spare_;
    spare_ = block->next;
    spareCount_--;
    return block;
  }

  void recycle(Block* block) { recycleChain(block, block, 1); }

  /// Takes back records linked through `next`. All but the last must be Unused already.
  void recycleChain(Block* first, Block* last, std::size_t count) {
    last->state = BlockState::Unused;
    last->next = spare_;
    spare_ = first;
    spareCount_ += count;
  }

  template <class Visit>
  void forEach(const Visit& visit) const {
    for (const RecordTable::Batch* batch : batches_) {
      for (const Block& block : *batch) visit(block);
    }
  }

  [[nodiscard]] std::size_t size() const { return batches_.size() * RecordTable::kBatch; }
  /// No less than size() will be after ensure().
  [[nodiscard]] std::size_t sizeWithSpare(std::size_t count) const {
    return size() + count + RecordTable::kBatch;
  }
  [[nodiscard]] std::size_t spare() const { return spareCount_; }

 private:
  void addBatch();

  Block* spare_ = nullptr;
  std::size_t spareCount_ = 0;
  std::vector<const RecordTable::Batch*> batches_;
  RecordTable& table_;
};

}  // namespace vrampool
