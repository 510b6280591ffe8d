#include "alloc/heap/bins.h"

namespace vrampool {
namespace {

bool before(const Block* a, const Block* b) {
  return a->size != b->size ? a->size < b->size : a->address < b->address;
}

// A hash, so that blocks at regular addresses still make a shallow tree.
std::uint64_t priority(const Block* block) {
  const std::uint64_t mixed = block->address / kAlignment * kGoldenRatio;
  return (mixed ^ (mixed >> 32U)) * kGoldenRatio;
}

Block** childTowards(Block* node, const Block* block) {
  return before(block, node) ? &node->free.left : &node->free.right;
}

}  // namespace

void Bins::insertInTree(Block** root, Block* block) {
  const std::uint64_t rank = priority(block);
  while (*root != nullptr && priority(*root) > rank) root = childTowards(*root, block);

  // The subtree that the block displaces is split into its two children.
  Block** smaller = &block->free.left;
  Block** larger = &block->free.right;
  for (Block* node = *root; node != nullptr;) {
    if (before(node, block)) {
      *smaller = node;
      smaller = &node->free.right;
      node = *smaller;
    } else {
      *larger = node;
      larger = &node->free.left;
      node = *larger;
    }
  }
  *smaller = *larger = nullptr;
  *root = block;
}

void Bins::removeFromTree(Block** root, Block* block) {
  while (*root != block) root = childTowards(*root, block);

  // The block's two children are joined in its place.
  Block* smaller = block->free.left;
  Block* larger = block->free.right;
  while (smaller != nullptr && larger != nullptr) {
    if (priority(smaller) > priority(larger)) {
      *root = smaller;
      root = &smaller->free.right;
      smaller = *root;
    } else {
      *root = larger;
      root = &larger->free.left;
      larger = *root;
    }
  }
  *root = smaller != nullptr ? smaller : larger;
}

bool Bins::consistent() const {
  const Block* larger = nullptr;
  for (unsigned word = kWords; word-- > 0;) {
    if ((words_[word] != 0) != ((summary_ & bit(word)) != 0)) return false;
    for (std::uint64_t bits = words_[word]; bits != 0; bits &= ~bit(highestBit(bits))) {
      const unsigned bin = word * kWordBits + highestBit(bits);
      const auto inPlace = [&](const Block* block) {
        const bool ordered = larger == nullptr || before(block, larger);
        larger = block;
        return ordered && block->bin == bin && binOf(block->size) == bin;
      };
      if (roots_[bin] == nullptr || !descendTree(roots_[bin], inPlace)) return false;
    }
  }
  return true;
}

}  // namespace vrampool
