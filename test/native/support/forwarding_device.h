// A device that passes every call on. Override a method to break it or to watch it.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "device/device.h"

namespace vrampool::test {

class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(std::shared_ptr<Device> inner)
      : Device(inner->info()), inner_(std::move(inner)) {}

  Size freeBytes() override { return inner()->freeBytes(); }
  std::optional<Address> allocSegment(Size bytes) override { return inner()->allocSegment(bytes); }
  void freeSegment(Address address, Size bytes) noexcept override {
    inner()->freeSegment(address, bytes);
  }
  PageSupport probePages() override { return inner()->probePages(); }
  std::optional<Address> reserveAddresses(Size bytes) override {
    return inner()->reserveAddresses(bytes);
  }
  void freeAddresses(Address address, Size bytes) noexcept override {
    inner()->freeAddresses(address, bytes);
  }
  std::optional<PageHandle> createPage(Size pageSize) override {
    return inner()->createPage(pageSize);
  }
  void releasePage(PageHandle page, Size pageSize) noexcept override {
    inner()->releasePage(page, pageSize);
  }
  bool mapPages(Address address, const PageHandle* pages, std::size_t count,
                Size pageSize) override {
    return inner()->mapPages(address, pages, count, pageSize);
  }
  void unmapPages(Address address, std::size_t count, Size pageSize) noexcept override {
    inner()->unmapPages(address, count, pageSize);
  }
  StreamHandle createStream() override { return inner()->createStream(); }
  void destroyStream(StreamHandle stream) noexcept override { inner()->destroyStream(stream); }
  std::optional<std::uint64_t> streamIdentity(StreamHandle stream) override {
    return inner()->streamIdentity(stream);
  }
  bool isCapturing(StreamHandle stream) override { return inner()->isCapturing(stream); }
  bool isStreamIdle(StreamHandle stream) override { return inner()->isStreamIdle(stream); }
  void synchronizeStream(StreamHandle stream) override { inner()->synchronizeStream(stream); }
  void synchronize() override { inner()->synchronize(); }
  EventHandle createEvent() override { return inner()->createEvent(); }
  void synchronizeEvent(EventHandle event) override { inner()->synchronizeEvent(event); }
  void withContext(const std::function<void()>& work) override { inner()->withContext(work); }
  void destroyEvent(EventHandle event) noexcept override { inner()->destroyEvent(event); }
  void recordEvent(EventHandle event, StreamHandle stream) override {
    inner()->recordEvent(event, stream);
  }
  bool isEventDone(EventHandle event) override { return inner()->isEventDone(event); }
  void waitForEvent(StreamHandle stream, EventHandle event) override {
    inner()->waitForEvent(stream, event);
  }
  void copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) override {
    inner()->copyToDevice(to, from, bytes, stream);
  }
  void copyToHost(void* to, Address from, Size bytes, StreamHandle stream) override {
    inner()->copyToHost(to, from, bytes, stream);
  }
  void copyOnDevice(Address to, Address from, Size bytes, StreamHandle stream) override {
    inner()->copyOnDevice(to, from, bytes, stream);
  }
  void fill(Address to, std::uint8_t value, Size bytes, StreamHandle stream) override {
    inner()->fill(to, value, bytes, stream);
  }
  void* allocPinned(Size bytes) override { return inner()->allocPinned(bytes); }
  void freePinned(void* memory, Size bytes) noexcept override {
    inner()->freePinned(memory, bytes);
  }

 private:
  /// Lives for one call, after which it copies the inner device's call count and fault.
  class Forwarded {
   public:
    explicit Forwarded(ForwardingDevice& outer) : outer_(&outer) {}
    Forwarded(const Forwarded&) = delete;
    Forwarded& operator=(const Forwarded&) = delete;
    ~Forwarded() { outer_->catchUp(); }
    Device* operator->() const { return outer_->inner_.get(); }

   private:
    ForwardingDevice* outer_;
  };

  Forwarded inner() { return Forwarded(*this); }

  void catchUp() {
    const std::lock_guard<std::mutex> lock(mutex_);
    countMemoryCalls(inner_->memoryCalls() - memoryCalls());
    if (inner_->faulted() && !faulted()) recordFault(inner_->fault().c_str());
  }

  std::shared_ptr<Device> inner_;
  std::mutex mutex_;
};

}  // namespace vrampool::test
