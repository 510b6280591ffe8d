#include "device/cuda/gpu.h"

namespace vrampool::cuda {

StreamHandle Gpu::createStream() {
  Stream stream = nullptr;
  run([&] { return driver_.cuStreamCreate(&stream, kStreamNonBlocking); });
  return toNumber(stream);
}

void Gpu::destroyStream(StreamHandle stream) noexcept {
  giveBack([&] { return driver_.cuStreamDestroy(toHandle<Stream>(stream)); });
}

std::optional<std::uint64_t> Gpu::streamIdentity(StreamHandle stream) {
  if (!driver_.cuStreamGetId) return std::nullopt;
  std::uint64_t identity = 0;
  run([&] { return driver_.cuStreamGetId(toHandle<Stream>(stream), &identity); });
  return identity;
}

bool Gpu::isCapturing(StreamHandle stream) {
  if (!driver_.cuStreamIsCapturing) return false;
  int state = kCaptureNone;
  // The default stream answers with an error while a stream that is ordered against it captures.
  const bool answered = ask(kCaptureImplicit, [&] {
    return driver_.cuStreamIsCapturing(toHandle<Stream>(stream), &state);
  });
  return !answered || state != kCaptureNone;
}

bool Gpu::isStreamIdle(StreamHandle stream) {
  return ask(kNotReady, [&] { return driver_.cuStreamQuery(toHandle<Stream>(stream)); });
}

void Gpu::synchronizeStream(StreamHandle stream) {
  wait([&] { return driver_.cuStreamSynchronize(toHandle<Stream>(stream)); });
}

void Gpu::synchronize() {
  wait([&] { return driver_.cuCtxSynchronize(); });
}

EventHandle Gpu::createEvent() {
  Event event = nullptr;
  run([&] { return driver_.cuEventCreate(&event, kEventDisableTiming); });
  return toNumber(event);
}

void Gpu::destroyEvent(EventHandle event) noexcept {
  giveBack([&] { return driver_.cuEventDestroy(toHandle<Event>(event)); });
}

void Gpu::recordEvent(EventHandle event, StreamHandle stream) {
  run([&] { return driver_.cuEventRecord(toHandle<Event>(event), toHandle<Stream>(stream)); });
}

bool Gpu::isEventDone(EventHandle event) {
  return ask(kNotReady, [&] { return driver_.cuEventQuery(toHandle<Event>(event)); });
}

void Gpu::waitForEvent(StreamHandle stream, EventHandle event) {
  run([&] {
    return driver_.cuStreamWaitEvent(toHandle<Stream>(stream), toHandle<Event>(event), 0);
  });
}

void Gpu::copyToDevice(Address to, const void* from, Size bytes, StreamHandle stream) {
  if (bytes == 0) return;
  run([&] { return driver_.cuMemcpyHtoDAsync(to, from, bytes, toHandle<Stream>(stream)); });
}

void Gpu::copyToHost(void* to, Address from, Size bytes, StreamHandle stream) {
  if (bytes == 0) return;
  run([&] { return driver_.cuMemcpyDtoHAsync(to, from, bytes, toHandle<Stream>(stream)); });
}

void Gpu::copyOnDevice(Address to, Address from, Size bytes, StreamHandle stream) {
  if (bytes == 0) return;
  run([&] { return driver_.cuMemcpyDtoDAsync(to, from, bytes, toHandle<Stream>(stream)); });
}

void Gpu::fill(Address to, std::uint8_t value, Size bytes, StreamHandle stream) {
  if (bytes == 0) return;
  run([&] { return driver_.cuMemsetD8Async(to, value, bytes, toHandle<Stream>(stream)); });
}

}  // namespace vrampool::cuda
