// Guard bytes and poison, for the `debug` setting.
#pragma once

#include <unordered_set>

#include "pool/request.h"
#include "pool/setup.h"

namespace vrampool {

class InFlightUse;
class PoolCore;

/// It copies to and from the device, so it is called without the pool's lock, and takes that
/// itself.
class GuardBytes {
 public:
  GuardBytes(PoolCore& core, const Setup& setup)
      : core_(core),
        enabled_(setup.config().debug && setup.info().backend != Backend::Simulated),
        onGpu_(setup.info().backend == Backend::Cuda) {}

  [[nodiscard]] bool enabled() const { return enabled_; }
  /// At least this many bytes follow a buffer, if the limit has room for them.
  [[nodiscard]] Size padding() const { return enabled_ ? kPadding : 0; }
  /// Whether write() waits for the work that is queued on a buffer's stream.
  [[nodiscard]] bool waitsForDevice() const { return enabled_ && onGpu_; }

  /// Fills what follows each of the new buffers in its block. If it throws, they are all freed.
  void write(const Allocation* buffers, std::size_t count, bool mayWait);
  /// Frees the buffer. Unless a copy still needs it, waits for all queued work, then fills the
  /// block with 0xff, which every floating-point type reads as NaN. False, with a warning, if the
  /// guard had been overwritten. A failing device leaves the check and the poison undone.
  bool checkAndFree(Handle buffer);

 private:
  static constexpr Size kPadding = 64;

  void writeOne(Handle buffer, bool mayWait);
  bool checkAndPoison(const InFlightUse& buffer, Size capacity) noexcept;

  PoolCore& core_;
  const bool enabled_;
  const bool onGpu_;
  /// The buffers whose guard could not be written. The pool's lock guards it.
  std::unordered_set<const Block*> unguarded_;
};

}  // namespace vrampool
