// Hooks through which the layers above watch a pool. They are called on any thread with the pool
// locked, so they must be quick and must not call the pool.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.h"
#include "pool/out_of_memory.h"

namespace vrampool {

/// What a row of a trace says.
enum class TraceOp : std::uint8_t {
  Alloc,
  Free,
  Refused,  ///< An allocation that ended in an out-of-memory error.
  For,      ///< Names the budget that the allocations after it draw on.
  // A budget opens, with its size, or ends.
  Admit,
  Lease,
  Resident,
  Load,
  End,
  // These happen to a model, and come with its resident bytes.
  Sleep,
  Wake,
  Unload,
  Pin,
  Limit,  ///< The pool's limit changes.
  Time,   ///< The time of the rows after it, in milliseconds.
};

/// Sixteen bytes, so that recording one takes two stores.
struct TraceEvent {
  TraceOp op : 4;
  std::uint16_t stream : 12;  ///< 0 is the default stream.
  TagId tag;                  ///< For an event of a model, its name.
  /// A budget's id, or a buffer's index: unique among live buffers, small, and reused.
  std::uint32_t index;
  Size bytes;
};

/// Sees every allocation and free, in the order in which the statistics count them.
class Recorder {
 public:
  virtual ~Recorder() = default;
  /// `budget` is the one that an allocation draws on.
  virtual void onEvent(TraceEvent event, BudgetId budget) noexcept = 0;
  /// Comes before the tag's first use.
  virtual void onTag(TagId tag, const std::string& name) noexcept = 0;
};

/// Sees rare events.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void onGrow(Size /*bytes*/, Size /*reservedBytes*/) noexcept {}
  virtual void onOutOfMemory(const OutOfMemory& /*error*/) noexcept {}
  /// Once after each Pool::watchForRoom(): something was given back, or a limit changed.
  virtual void onRoom() noexcept {}
  virtual void onClose() noexcept {}
};

}  // namespace vrampool
