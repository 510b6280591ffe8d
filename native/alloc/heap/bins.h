// Free blocks by size.
#pragma once

#include <array>
#include <cstdint>

#include "alloc/heap/block.h"

namespace vrampool {

/// Multiplying by it spreads regular numbers evenly over the high bits.
constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// A two-level bitmap finds the first bin that is not empty. Each bin is a treap ordered by size,
/// then address, so the fit is exactly the best and does not depend on the order of earlier frees.
/// Most bins hold one block or none.
class Bins {
 public:
  // One such tree by itself.
  static void insertInTree(Block** root, Block* block);
  static void removeFromTree(Block** root, Block* block);
  static Block* bestFitInTree(Block* node, Size size) {
    Block* best = nullptr;
    while (node != nullptr) {
      if (node->size >= size) best = node;
      node = node->size >= size ? node->free.left : node->free.right;
    }
    return best;
  }

  [[nodiscard]] bool empty() const { return summary_ == 0; }

  /// The smallest block of at least `size`, the lowest of equals, or null.
  [[nodiscard]] Block* bestFit(Size size) const {
    const unsigned bin = binOf(size);
    Block* best = bestFitInTree(roots_[bin], size);
    if (best != nullptr) return best;

    unsigned word = (bin + 1) / kWordBits;
    std::uint64_t bits = words_[word] & (kAllBits << ((bin + 1) % kWordBits));
    if (bits == 0) {
      const std::uint64_t later = summary_ & (kAllBits << (word + 1));
      if (later == 0) return nullptr;
      word = lowestBit(later);
      bits = words_[word];
    }
    best = roots_[word * kWordBits + lowestBit(bits)];
    while (best->free.left != nullptr) best = best->free.left;
    return best;
  }

  void insert(Block* block) {
    const unsigned bin = binOf(block->size);
    block->bin = static_cast<std::uint16_t>(bin);
    if (roots_[bin] != nullptr) return insertInTree(&roots_[bin], block);
    block->free.left = block->free.right = nullptr;
    roots_[bin] = block;
    words_[bin / kWordBits] |= bit(bin % kWordBits);
    summary_ |= bit(bin / kWordBits);
  }

  void remove(Block* block) {
    const unsigned bin = block->bin;
    if (roots_[bin] != block || block->free.left != block->free.right) {
      return removeFromTree(&roots_[bin], block);
    }
    roots_[bin] = nullptr;
    words_[bin / kWordBits] &= ~bit(bin % kWordBits);
    if (words_[bin / kWordBits] == 0) summary_ &= ~bit(bin / kWordBits);
  }

  /// Visits blocks from the largest down, for as long as `visit` returns true.
  template <class Visit>
  void descend(const Visit& visit) const {
    for (std::uint64_t words = summary_; words != 0; words &= ~bit(highestBit(words))) {
      const unsigned word = highestBit(words);
      for (std::uint64_t bits = words_[word]; bits != 0; bits &= ~bit(highestBit(bits))) {
        if (!descendTree(roots_[word * kWordBits + highestBit(bits)], visit)) return;
      }
    }
  }

  /// Whether the bitmaps, the trees and the blocks' sizes agree.
  [[nodiscard]] bool consistent() const;

 private:
  static constexpr unsigned kWordBits = 64;
  static constexpr unsigned kWords = 18;
  static constexpr std::uint64_t kAllBits = ~std::uint64_t{0};
  /// Each power of two is divided into 2^kStepBits bins.
  static constexpr unsigned kStepBits = 5;

  static std::uint64_t bit(unsigned n) { return std::uint64_t{1} << n; }
  static unsigned lowestBit(std::uint64_t bits) { return __builtin_ctzll(bits); }
  static unsigned highestBit(std::uint64_t bits) { return kWordBits - 1 - __builtin_clzll(bits); }

  static unsigned binOf(Size size) {
    const Size units = size / kAlignment;
    const unsigned shift = highestBit(units | bit(kStepBits)) - kStepBits;
    return (shift << kStepBits) + static_cast<unsigned>(units >> shift);
  }

  template <class Visit>
  static bool descendTree(Block* node, const Visit& visit) {
    return node == nullptr || (descendTree(node->free.right, visit) && visit(node) &&
                               descendTree(node->free.left, visit));
  }

  std::uint64_t summary_ = 0;
  std::array<std::uint64_t, kWords> words_{};
  std::array<Block*, std::size_t{kWords} * kWordBits> roots_{};
};

}  // namespace vrampool
