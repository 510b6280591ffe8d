// The streams, events and copies of a device whose work is done as soon as it is asked for.
#pragma once

#include <atomic>
#include <cstring>

#include "base/error.h"
#include "device/device.h"

namespace vrampool {

class SynchronousDevice : public Device {
 public:
  using Device::Device;

  StreamHandle createStream() override { return nextStream_++; }
  void destroyStream(StreamHandle /*stream*/) noexcept override {}
  std::optional<std::uint64_t> streamIdentity(StreamHandle stream) override { return stream; }
  bool isCapturing(StreamHandle /*stream*/) override { return false; }
  bool isStreamIdle(StreamHandle /*stream*/) override { return true; }
  void synchronizeStream(StreamHandle /*stream*/) override {}
  void synchronize() override {}
  EventHandle createEvent() override { return 1; }
  void destroyEvent(EventHandle /*event*/) noexcept override {}
  void recordEvent(EventHandle /*event*/, StreamHandle /*stream*/) override {}
  bool isEventDone(EventHandle /*event*/) override { return true; }
  void synchronizeEvent(EventHandle /*event*/) override {}
  void waitForEvent(StreamHandle /*stream*/, EventHandle /*event*/) override {}

  void copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) override {
    copyToHost(pointer(to), reinterpret_cast<Address>(from), bytes, stream);
  }
  void copyToHost(void* to, Address from, Size bytes, StreamHandle /*stream*/) override {
    requireData();
    if (bytes != 0) std::memmove(to, pointer(from), bytes);
  }
  void copyOnDevice(Address to, Address from, Size bytes, StreamHandle stream) override {
    copyToHost(pointer(to), from, bytes, stream);
  }
  void fill(Address to, std::uint8_t value, Size bytes, StreamHandle /*stream*/) override {
    requireData();
    if (bytes != 0) std::memset(pointer(to), value, bytes);
  }

 protected:
  static void* pointer(Address address) { return reinterpret_cast<void*>(address); }
  void requireData() const {
    if (holdsData()) return;
    throw Error(
        ErrorCode::InvalidArgument,
        "The simulated device has addresses only, so its buffers cannot be read or written. "
        "Use the host or cuda backend.");
  }

 private:
  std::atomic<StreamHandle> nextStream_{StreamHandle{1} << 48};
};

}  // namespace vrampool
