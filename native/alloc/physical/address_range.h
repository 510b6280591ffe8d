// Reserved addresses for an arena.
#pragma once

#include <utility>

#include "device/device.h"

namespace vrampool {

class AddressRange {
 public:
  AddressRange() = default;
  /// Takes at least `limit` bytes, and if it can, enough for any later limit. Throws Error(Driver)
  /// if the device has none.
  AddressRange(Device& device, Size limit, Size pageSize);
  AddressRange(AddressRange&& other) noexcept
      : device_(std::exchange(other.device_, nullptr)),
        address_(other.address_),
        size_(other.size_) {}
  AddressRange& operator=(AddressRange&&) = delete;
  ~AddressRange() {
    if (device_ != nullptr) device_->freeAddresses(address_, size_);
  }

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] bool contains(Address address) const { return address - address_ < size_; }

 private:
  Device* device_ = nullptr;
  Address address_ = 0;
  Size size_ = 0;
};

}  // namespace vrampool
