#include "transfer/copy.h"

#include "base/error.h"

namespace vrampool {
namespace {

// An empty copy does nothing, except on a device that has no data, where it fails like any other.
bool skips(const Access& access, Size bytes) { return bytes == 0 && access.device().holdsData(); }

}  // namespace

void writeBuffer(const InFlightUse& to, Size offset, const void* from, Size bytes) {
  to.requireRange(offset, bytes);
  const Access access(to);
  if (skips(access, bytes)) return;
  access.requireNoCapture();
  access.device().copyToDevice(to.address() + offset, from, bytes, access.stream());
  access.finish();
}

void readBuffer(const InFlightUse& from, Size offset, void* to, Size bytes) {
  from.requireRange(offset, bytes);
  const Access access(from);
  if (skips(access, bytes)) return;
  access.requireNoCapture();
  access.device().copyToHost(to, from.address() + offset, bytes, access.stream());
  access.finish();
}

void copyBuffer(const InFlightUse& to, Size toOffset, const InFlightUse& from, Size fromOffset,
                Size bytes) {
  to.requireRange(toOffset, bytes);
  from.requireRange(fromOffset, bytes);
  const Address target = to.address() + toOffset;
  const Address source = from.address() + fromOffset;
  if (target < source + bytes && source < target + bytes) {
    throw Error(ErrorCode::InvalidArgument, "A copy of " + std::to_string(bytes) +
                                                " bytes from offset " + std::to_string(fromOffset) +
                                                " to offset " + std::to_string(toOffset) +
                                                " of the same buffer overlaps itself.");
  }
  const Access reading(from);
  const Access writing(to);
  if (skips(writing, bytes)) return;
  reading.requireNoCapture();
  writing.requireNoCapture();
  if (reading.stream() != writing.stream()) reading.finish();
  writing.device().copyOnDevice(target, source, bytes, writing.stream());
  writing.finish();
}

void fillBuffer(const InFlightUse& to, Size offset, Size bytes, std::uint8_t value) {
  to.requireRange(offset, bytes);
  const Access access(to);
  if (skips(access, bytes)) return;
  if (access.foreign() || access.stream() == 0)
    access.requireNoCapture();  // Others can capture it.
  access.device().fill(to.address() + offset, value, bytes, access.stream());
  if (access.foreign()) access.finish();  // Nothing else orders that stream after this one.
}

}  // namespace vrampool
