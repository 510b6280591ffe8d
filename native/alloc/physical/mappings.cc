#include "alloc/physical/mappings.h"

#include "base/scope_exit.h"

namespace vrampool {
namespace {

/// How many equal pages lie side by side from `first` on. The device takes those in one call.
std::size_t runLength(const Mappings& mappings, std::size_t first) {
  const auto [address, page] = mappings[first];
  std::size_t count = 1;
  for (; first + count < mappings.size(); count++) {
    const Mapping& next = mappings[first + count];
    if (next.page.size != page.size || next.address != address + count * page.size) break;
  }
  return count;
}

void unmapBefore(Device& device, const Mappings& mappings, std::size_t end) noexcept {
  for (std::size_t first = 0, count = 0; first < end; first += count) {
    count = runLength(mappings, first);
    device.unmapPages(mappings[first].address, count, mappings[first].page.size);
  }
}

}  // namespace

bool mapAll(Device& device, const Mappings& mappings) {
  std::vector<PageHandle> handles;
  handles.reserve(mappings.size());
  for (const Mapping& mapping : mappings) handles.push_back(mapping.page.handle);

  std::size_t done = 0;
  const ScopeExit undo([&] {
    if (done < mappings.size()) unmapBefore(device, mappings, done);
  });
  for (std::size_t count = 0; done < mappings.size(); done += count) {
    count = runLength(mappings, done);
    const auto [address, page] = mappings[done];
    if (!device.mapPages(address, &handles[done], count, page.size)) return false;
  }
  return true;
}

void unmapAll(Device& device, const Mappings& mappings) noexcept {
  unmapBefore(device, mappings, mappings.size());
}

}  // namespace vrampool
