// What the scheduler is told, and what it asks for in return.
#pragma once

#include <variant>

#include "scheduler/snapshot.h"

namespace vrampool::scheduler {

enum class TimerKind : std::uint8_t {
  Patience,  ///< A head that only frees could help has held the line for long enough.
  GiveUp,    ///< A wait that nobody has promised to end has lasted long enough.
  Probe,     ///< A lease of unknown size has run alone for long enough.
  Turn,      ///< A model has served newcomers for as long as its swap justifies.
  Linger,    ///< A stream's next lease has not come.
  Poll,      ///< Deaths, stops and programs outside the group announce nothing.
};

struct Definition {
  OwnerId owner = kNoOwner;
  bool store = false;
  bool pinned = false;
  bool canUnload = false;
  std::int32_t priority = 0;
};

// Events.

struct Submit {
  Request request;
  bool contended = false;  ///< Some other member's row contends.
};
struct Cancel {
  Ticket ticket;
};
/// A waiter's timeout has passed. It has one more try, and then counts as impatient.
struct Expire {
  Ticket ticket;
};
struct Release {
  Ticket ticket;
  std::optional<Bytes> peak{};  ///< For a lease that succeeded, and that its model may learn from.
};
/// The answer to Look, and the only event after which the scheduler decides.
struct MemoryChanged {
  Snapshot snapshot;
};
/// Something was freed, a limit or a row has changed, or another member has asked for this one's.
struct Changed {};
struct QueueLimitChanged {
  std::size_t waiters;
};
/// A Grant has been carried out.
struct Granted {
  Ticket ticket;
};
/// A Grant found no room.
struct Refused {
  Ticket ticket;
  Bytes lack = 0;  ///< For a use: what the pool would have to add.
};
/// The end of an Evict, Restore, Load, Unload or Clear.
struct Done {
  EvictableId id;
  double milliseconds = 0;
  Bytes bytes = 0;  ///< For a load: what it took.
};
struct Failed {
  enum class Why : std::uint8_t {
    NoRoom,  ///< On the device, or for an Evict, where the bytes are saved.
    InUse,
    Error,
  };
  EvictableId id;
  Why why = Why::Error;
  Bytes need = 0;  ///< For a load without room: it needs at least this much.
};
struct Trimmed {
  bool releasedAny;
};
struct Define {
  EvictableId id;
  Definition definition;
};
struct Remove {
  EvictableId id;
};
/// A store's tensors have changed.
struct Offer {
  EvictableId id;
  Bytes idle;
  std::int32_t cost;     ///< The store with the lowest gives way first.
  bool changed = false;  ///< Tensors have come or gone, so a use that was refused may fit.
};
struct OwnerGone {
  OwnerId owner;
};
struct Timer {
  TimerKind kind;
  std::uint64_t subject;
  Bytes peak = 0;  ///< For a probe: what it has needed so far.
};

using Event =
    std::variant<Submit, Cancel, Expire, Release, MemoryChanged, Changed, QueueLimitChanged,
                 Granted, Refused, Done, Failed, Trimmed, Define, Remove, Offer, OwnerGone, Timer>;

enum class Failure : std::uint8_t {
  NoRoom,    ///< It could not fit, or has given up.
  Deadlock,  ///< The room is held by work that waits itself.
  Circular,  ///< The model is.
  TimedOut,
  QueueFull,
  MoveFailed,  ///< Its model could not come, or could not leave.
  Closed,
};

struct Action {
  enum class Type : std::uint8_t {
    Look,        ///< Answer with MemoryChanged, after the other actions.
    Grant,       ///< `ticket`, with a budget of `bytes`. Answer with Granted, Refused or Cancel,
                 ///< or if that takes time, with MemoryChanged first.
    Fail,        ///< `ticket`, which needed `bytes`.
    Evict,       ///< At least `bytes` of `id`, for the request `ticket` if that is this member's.
    Restore,     ///< At most `bytes` of `id`. If that is not all, it fails for want of room.
    Load,        ///< `id`, with `bytes` kept for it.
    Unload,      ///< `id`.
    Clear,       ///< What is left of `id` after an unload, a failed load or its removal.
    Forget,      ///< `id` may be defined again.
    Trim,        ///< Release cache until the pool holds `bytes`. Answer with Trimmed.
    Repay,       ///< Submit a request for Room, since the limit is exceeded.
    ResetTally,  ///< See Snapshot::acquired.
    Publish,     ///< State::row.
    Ask,         ///< Have the member `ticket` take a step.
    SetTimer,    ///< For the subject `ticket`, in `bytes` milliseconds. It replaces an earlier one.
  };

  Type type;
  Ticket ticket = 0;
  Bytes bytes = 0;
  EvictableId id = kNoEvictable;
  Failure failure = Failure::NoRoom;
  Cause cause = Cause::None;  ///< For Fail.
  TimerKind timer = TimerKind::Poll;
  bool waited = false;   ///< For Grant: it had to wait for room.
  bool tally = false;    ///< For Grant: count the buffers as acquired.
  bool release = false;  ///< For Evict: no request of this pool will take the pages.
};
using Actions = std::vector<Action>;

inline Action setTimer(TimerKind kind, std::uint64_t subject, Bytes milliseconds) {
  Action action{Action::Type::SetTimer, subject, milliseconds};
  action.timer = kind;
  return action;
}

}  // namespace vrampool::scheduler
