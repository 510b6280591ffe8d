// Whom a call asks for room, once the pool's own cache and limit have none.
#pragma once

#include <cstdint>

#include "base/types.h"

namespace vrampool {

struct Shortfall {
  enum class For : std::uint8_t {
    Allocation,  ///< Idle models give way.
    Try,         ///< Only the cache of other members does.
    Reserve,     ///< The pool is to hold `bytes` in all.
  };

  For purpose;
  Size bytes;  ///< In free pages.
  bool mayFence = true;
  bool deviceRefused = false;
};

/// It is called on the allocating thread, without the pool's lock.
class Reclaimer {
 public:
  /// Names a call in the wait queue. It is 0 before the call has waited.
  using WaitId = std::uint64_t;

  virtual ~Reclaimer() = default;
  /// True if another try is worth the while. A second call with an id says that this try failed.
  virtual bool makeRoom(const Shortfall& shortfall, WaitId& waitId) = 0;
  virtual void endCall(WaitId waitId) noexcept = 0;
};

}  // namespace vrampool
