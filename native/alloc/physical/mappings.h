// A list of places at which to map or unmap pages.
#pragma once

#include <vector>

#include "alloc/heap/page_table.h"

namespace vrampool {

class Mappings {
 public:
  void add(Address address, Size pageSize);

  /// One page for each place, in order. All or none: false if the device has no room.
  bool map(Device& device, const std::vector<Page>& pages) const;
  void unmap(Device& device) const noexcept { unmap(device, runs_.size()); }

 private:
  /// Equal pages side by side, which the device takes in one call.
  struct Run {
    Address address;
    Size pageSize;
    std::size_t count;
  };

  void unmap(Device& device, std::size_t runs) const noexcept;

  std::vector<Run> runs_;
};

}  // namespace vrampool
