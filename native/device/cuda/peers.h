// The GPUs that may use one GPU's pages. Enabling peer access covers segments, but a mapping must
// name each device.
#pragma once

#include <mutex>
#include <vector>

#include "base/types.h"
#include "device/cuda/driver.h"

namespace vrampool::cuda {

class Peers {
 public:
  /// Starts with every GPU that claims to have access. `warn` may be empty.
  Peers(const Driver& driver, int ordinal, WarningSink warn);

  /// Opens a mapped range to its GPU and the peers, with the GPU's context current. It fails only
  /// if the GPU itself cannot have access. A peer that cannot is left out from then on, with a
  /// warning.
  Status grant(Address address, Size bytes);

 private:
  void warnOf(DeviceId peer, Status status) const;

  const Driver driver_;
  const WarningSink warn_;
  DeviceId owner_ = 0;
  std::mutex mutex_;
  std::vector<AccessDescription> access_;  ///< The owner's entry is the first.
};

}  // namespace vrampool::cuda
