#include "alloc/physical/mappings.h"

namespace vrampool {

void Mappings::add(Address address, Size pageSize) {
  const bool continues = !runs_.empty() && runs_.back().pageSize == pageSize &&
                         runs_.back().address + runs_.back().count * pageSize == address;
  if (!continues) runs_.push_back({address, pageSize, 0});
  runs_.back().count++;
}

bool Mappings::map(Device& device, const std::vector<Page>& pages) const {
  std::vector<PageHandle> handles;
  handles.reserve(pages.size());
  for (const Page& page : pages) handles.push_back(page.handle);

  std::size_t done = 0;
  try {
    for (const PageHandle* next = handles.data(); done < runs_.size(); done++) {
      const Run& run = runs_[done];
      if (!device.mapPages(run.address, next, run.count, run.pageSize)) break;
      next += run.count;
    }
  } catch (...) {
    unmap(device, done);
    throw;
  }
  if (done < runs_.size()) unmap(device, done);
  return done == runs_.size();
}

void Mappings::unmap(Device& device, std::size_t runs) const noexcept {
  for (std::size_t i = 0; i < runs; i++) {
    device.unmapPages(runs_[i].address, runs_[i].count, runs_[i].pageSize);
  }
}

}  // namespace vrampool
