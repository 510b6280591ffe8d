#include "capi/address_map.h"

#include <new>
#include <utility>

namespace vrampool {

std::size_t AddressMap::home(Address address) const noexcept {
  // Addresses come in strides of large powers of two, which only the product's top bits spread.
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (address / kAlignment * kGoldenRatio) >> (__builtin_clzll(slots_.size()) + 1);
}

std::size_t AddressMap::probe(Address address) const noexcept {
  std::size_t at = home(address);
  while (slots_[at].address != 0 && slots_[at].address != address) {
    at = (at + 1) & (slots_.size() - 1);
  }
  return at;
}

void AddressMap::resize(std::size_t capacity) {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(capacity))) {
    if (slot.address != 0) slots_[probe(slot.address)] = slot;
  }
}

void AddressMap::shrinkIfSparse() noexcept {
  if (slots_.size() == kMinCapacity || size_ > slots_.size() / 32) return;
  try {
    resize(slots_.size() / 2);
  } catch (const std::bad_alloc&) {
    // The larger table still serves.
  }
}

void AddressMap::insert(Address address, Handle handle) {
  if (size_ >= slots_.size() / 4 * 3) resize(slots_.size() * 2);
  slots_[probe(address)] = {address, handle};
  ++size_;
}

std::optional<Handle> AddressMap::find(Address address) const noexcept {
  const Slot& slot = slots_[probe(address)];
  if (slot.address == 0) return std::nullopt;
  return slot.handle;
}

std::optional<Handle> AddressMap::take(Address address) noexcept {
  std::size_t gap = probe(address);
  if (slots_[gap].address == 0) return std::nullopt;
  const Handle handle = slots_[gap].handle;

  // Later entries of the run close the gap, so that no tombstones pile up.
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = (gap + 1) & mask; slots_[at].address != 0; at = (at + 1) & mask) {
    if (((at - home(slots_[at].address)) & mask) >= ((at - gap) & mask)) {
      slots_[gap] = slots_[at];
      gap = at;
    }
  }
  slots_[gap] = {};
  --size_;
  shrinkIfSparse();
  return handle;
}

}  // namespace vrampool
