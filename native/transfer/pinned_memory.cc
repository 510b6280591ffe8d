#include "transfer/pinned_memory.h"

#include <exception>
#include <utility>

#include "base/bounds.h"
#include "device/host/ram.h"
#include "transfer/copy.h"

namespace vrampool {

std::shared_ptr<PinnedMemory> PinnedMemory::allocate(std::shared_ptr<Device> device, Size bytes) {
  // A driver pins what it is asked for, even if the kernel must kill a process to find it.
  if (device->info().backend == Backend::Cuda && bytes > host::Ram().available()) return nullptr;
  auto memory = std::make_shared<PinnedMemory>(std::move(device), bytes);
  return memory->data_ != nullptr ? memory : nullptr;
}

PinnedMemory::PinnedMemory(std::shared_ptr<Device> device, Size bytes)
    : device_(std::move(device)),
      bytes_(bytes),
      data_(static_cast<std::uint8_t*>(device_->allocPinned(bytes))) {}

PinnedMemory::~PinnedMemory() {
  if (unfinished_ > 0) device_->drain();
  if (data_ != nullptr) device_->freePinned(data_, bytes_);
}

std::uint8_t* PinnedMemory::range(Size offset, Size bytes) const {
  requireRange(offset, bytes, bytes_, "pinned memory");
  return data_ + offset;
}

void PinnedMemory::upload(const InFlightUse& to) {
  unfinished_++;
  writeBuffer(to, 0, data_, bytes_);
  unfinished_--;
}

void PinnedMemory::download(const InFlightUse& from) {
  unfinished_++;
  readBuffer(from, 0, data_, bytes_);
  unfinished_--;
}

}  // namespace vrampool
