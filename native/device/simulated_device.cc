#include "device/simulated_device.h"

#include <atomic>

#include "device/synchronous_device.h"

namespace vrampool {
namespace {

class SimulatedDevice final : public SynchronousDevice {
 public:
  explicit SimulatedDevice(Size totalBytes)
      : SynchronousDevice({Backend::Simulated, 0, "simulated", totalBytes}), free_(totalBytes) {}

  Size freeBytes() override { return free_; }

  std::optional<Address> allocSegment(Size bytes) override {
    if (!take(bytes)) return std::nullopt;
    return nextRange(bytes);
  }
  void freeSegment(Address /*address*/, Size bytes) noexcept override { giveBack(bytes); }

  PageSupport probePages() override { return {kMinPageSize, {}}; }
  std::optional<Address> reserveAddresses(Size bytes) override {
    countMemoryCalls();
    return nextRange(bytes);
  }
  void freeAddresses(Address /*address*/, Size /*bytes*/) noexcept override { countMemoryCalls(); }
  std::optional<PageHandle> createPage(Size pageSize) override {
    if (!take(pageSize)) return std::nullopt;
    return nextPage_++;
  }
  void releasePage(PageHandle /*page*/, Size pageSize) noexcept override { giveBack(pageSize); }
  bool mapPages(Address /*address*/, const PageHandle* /*pages*/, std::size_t count,
                Size /*pageSize*/) override {
    countMemoryCalls(count + 1);  // One to map each page, and one to grant access to all.
    return true;
  }
  void unmapPages(Address /*address*/, std::size_t count, Size /*pageSize*/) noexcept override {
    countMemoryCalls(count);
  }

  void* allocPinned(Size /*bytes*/) override {
    requireData();
    return nullptr;
  }
  void freePinned(void* /*memory*/, Size /*bytes*/) noexcept override {}

 private:
  bool take(Size bytes) {
    countMemoryCalls();
    Size left = free_;
    do {
      if (bytes > left) return false;
    } while (!free_.compare_exchange_weak(left, left - bytes));
    return true;
  }

  void giveBack(Size bytes) {
    countMemoryCalls();
    free_ += bytes;
  }

  // Addresses are never reused, and ranges never touch.
  Address nextRange(Size bytes) {
    return nextAddress_.fetch_add(roundUp(bytes, kMinPageSize) + kMinPageSize);
  }

  std::atomic<Size> free_;
  std::atomic<Address> nextAddress_{Address{1} << 40};
  std::atomic<PageHandle> nextPage_{1};
};

}  // namespace

std::shared_ptr<Device> openSimulatedDevice(Size totalBytes) {
  return std::make_shared<SimulatedDevice>(totalBytes);
}

}  // namespace vrampool
