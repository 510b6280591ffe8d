// What can be asked of the scheduler, and the order in which it is served.
#pragma once

#include <cstdint>
#include <limits>
#include <tuple>

#include "base/types.h"

namespace vrampool::scheduler {

/// Signed, because a lowered limit or an overdraft leaves less than nothing free.
using Bytes = std::int64_t;
constexpr Bytes kUnbounded = Bytes{1} << 52;

/// Numbers requests in order of arrival, from 1, across a group. Work keeps its request's ticket.
using Ticket = std::uint64_t;

/// A model has its ModelId. Tiered stores have the numbers above those.
using EvictableId = std::uint16_t;
constexpr EvictableId kNoEvictable = 0;

/// The ticket of the work that a model's load or unload is.
constexpr Ticket workOf(EvictableId model) { return (Ticket{1} << 52) + model; }

enum class Kind : std::uint8_t {
  Buffers,  ///< Plain buffers, which nobody has promised to free.
  Budget,
  Lease,    ///< A budget, with its model on the device.
  Use,      ///< Tensors of a store. Its owner carries out the grant, and knows what that needs.
  Sleep,    ///< A command. It is granted once it is done.
  Unload,   ///< A command too.
  Room,     ///< Has models leave until `bytes` are free, or until no more can.
  Miss,     ///< A thread is blocked in an allocation. It is granted another try.
  Reserve,  ///< The same, for a pool that must hold `bytes` in all. Only other members can help.
};

/// What may give way to a request.
enum class Reach : std::uint8_t {
  Cache,
  Idle,  ///< Also idle models that can leave without their owner's thread.
  All,   ///< Also running work, by ending, and the models that their owners must unload.
};

enum class Sizing : std::uint8_t {
  Exact,
  Learned,    ///< The size is that of the model's recent leases.
  Preferred,  ///< It runs without its size if that cannot be had.
};

/// Why a request waits.
enum class Cause : std::uint8_t { None, Transfer, Work, Buffers, Member, Device };

/// A place in line. The lowest is served first.
struct Rank {
  std::int64_t due = std::numeric_limits<std::int64_t>::max();
  Ticket root = 0;
  Ticket ticket = 0;

  /// The same place for another request, which only breaks ties.
  [[nodiscard]] Rank sharedWith(Ticket other) const { return {due, root, other}; }
  bool operator<(const Rank& other) const {
    return std::tie(due, root, ticket) < std::tie(other.due, other.root, other.ticket);
  }
};
constexpr Rank kLastRank{};
constexpr Rank kFirstRank{std::numeric_limits<std::int64_t>::min(), 0, 0};

/// Each step of priority puts a request ahead of those that have waited for fewer grants than this.
/// So waiting raises a request, and none starves.
constexpr std::int64_t kGrantsPerPriority = 128;

struct Request {
  Kind kind = Kind::Buffers;
  Bytes bytes = 0;
  /// The model or store that it is for. Nested buffers and budgets name the model that they are in.
  EvictableId evictable = kNoEvictable;
  TagId tag = kNoTag;
  OwnerId owner = kNoOwner;
  Reach reach = Reach::All;
  Sizing sizing = Sizing::Exact;
  std::int32_t priority = 0;

  bool resident = false;   ///< Its buffers stay with its model.
  bool streaming = false;  ///< Another lease follows at once.
  bool begun = false;      ///< It goes on with a reply, so a full queue does not refuse it.
  bool hidden = false;     ///< Any running work may be waiting for it.
  bool alone = false;      ///< It repeats work that was refused, so no other starts beside it.
  bool timed = false;      ///< Its caller has a timeout.
  bool impatient = false;  ///< It waits for transfers, but never for room.
  bool ready = false;      ///< A use that already has its tensors, and only has to be counted.

  /// The work that it was asked for in, and how that stood at the time.
  Ticket parent = 0;
  Bytes parentHolds = 0;
  Bytes parentBudget = 0;
  Bytes spare = 0;  ///< What the parent's budget could give it.

  // From stamp().
  Ticket ticket = 0;
  std::int64_t due = 0;
  std::uint64_t tick = 0;

  [[nodiscard]] bool isLease() const { return kind == Kind::Lease; }
  [[nodiscard]] bool isCommand() const { return kind == Kind::Sleep || kind == Kind::Unload; }
  [[nodiscard]] bool blocksThread() const { return kind == Kind::Miss || kind == Kind::Reserve; }
  /// Whether the queue's limit and its statistics count it as a caller's wait for memory.
  [[nodiscard]] bool wantsMemory() const { return kind <= Kind::Use; }
  [[nodiscard]] bool becomesWork() const { return wantsMemory() && kind != Kind::Buffers; }
};

/// All order comes from these. A group shares one set, in which `Word` is atomic.
template <class Word>
struct Counters {
  Word tickets;
  Word grants;
  Word ticks;  ///< Rises whenever a lease asks for another model than the one before.
  Word lastAsked;

  void stamp(Request& request, std::uint64_t member) {
    request.ticket = ++tickets;
    request.due = static_cast<std::int64_t>(grants) - request.priority * kGrantsPerPriority;
    if (!request.isLease()) return;
    const std::uint64_t asked = member << 16U | request.evictable;
    request.tick = lastAsked == asked ? static_cast<std::uint64_t>(ticks) : ++ticks;
    if (lastAsked != asked) lastAsked = asked;
  }
};

}  // namespace vrampool::scheduler
