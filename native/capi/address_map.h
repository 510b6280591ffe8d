// Finds a buffer's handle by its address.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "pool/pool.h"

namespace vrampool {

/// An open-addressed table of 16-byte entries, which allocates only to change its size. Address 0
/// is never in it. Not thread-safe.
class AddressMap {
 public:
  /// The address must be new. Changes nothing if it throws std::bad_alloc.
  void insert(Address address, Handle handle);
  [[nodiscard]] std::optional<Handle> find(Address address) const noexcept;
  std::optional<Handle> take(Address address) noexcept;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return entries_.size(); }

 private:
  struct Entry {
    Address address = 0;
    Handle handle;
  };
  static constexpr std::size_t kMinCapacity = 1024;

  [[nodiscard]] std::size_t home(Address address) const noexcept;
  /// The address's entry, or the empty one where it would go.
  [[nodiscard]] std::size_t probe(Address address) const noexcept;
  void resize(std::size_t capacity);
  void shrinkIfSparse() noexcept;

  std::vector<Entry> entries_ = std::vector<Entry>(kMinCapacity);
  std::size_t size_ = 0;
};

}  // namespace vrampool
