// What the scheduler is told of its pool's memory, and what members tell each other.
#pragma once

#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <type_traits>
#include <vector>

#include "scheduler/request.h"

namespace vrampool::scheduler {

/// The limit of a tag or a model.
struct Share {
  Bytes capacity = 0;  ///< The limit, less the resident buffers that count against it.
  Bytes free = 0;
  Bytes buffers = 0;   ///< What stays once all running work has ended.
  Bytes acquired = 0;  ///< The part of those that Snapshot::acquired counts.
};

/// A model's memory.
struct Footprint {
  EvictableId id = kNoEvictable;
  Bytes present = 0;  ///< What the pool would gain if it left.
  Bytes absent = 0;   ///< What it takes to bring it back.
  bool asleep = false;
  bool movable = true;    ///< Its pages can be saved. Otherwise it leaves only by an unload.
  bool hasState = false;  ///< It has buffers that no load would make again.
  bool inUse = false;     ///< By a copy or an allocation, which ends by itself.
  std::optional<Share> limit{};
};

/// How an evictable, or a member's running work, stands. Earlier ones give way first.
enum class Standing : std::uint16_t {
  Idle,
  Work,
  Wanted,     ///< Idle, but leases wait for it.
  Lingering,  ///< Idle between two leases of a stream.
  Busy,
};

/// Something that could give way.
struct Candidate {
  Bytes bytes = 0;
  std::uint64_t last = 0;  ///< The tick of its last use. If it is busy, its newest lease's ticket.
  std::uint32_t gap = 0;   ///< The usual number of ticks between its uses.
  std::int32_t priority = 0;
  Standing standing = Standing::Idle;
  std::uint16_t needsOwner = 0;
  std::uint16_t member = 0;
  EvictableId id = kNoEvictable;
};

/// Where a member's memory is. The parts from `leaving` to `pinned` are parts of `used`.
struct Holdings {
  Bytes held = 0;
  Bytes used = 0;  ///< What it could not give up as cache.
  Bytes leaving = 0;
  Bytes idle = 0;        ///< Models that can be evicted now.
  Bytes unloadable = 0;  ///< Idle models that their owners would have to unload.
  Bytes busy = 0;        ///< Models that running work holds.
  Bytes work = 0;        ///< That work's budgets.
  Bytes blocked = 0;     ///< The models and budgets of work that waits itself.
  Bytes buffers = 0;
  Bytes pinned = 0;
  Bytes acquired = 0;  ///< A part of `buffers`.
  // These are counts.
  std::int64_t running = 0;  ///< Work that is not blocked.
  std::int64_t transfers = 0;
  std::int64_t blockedWork = 0;

  Bytes unloading = 0;  ///< The part of `leaving` that waits for an owner's thread.
  std::int64_t stalledWork =
      0;  ///< 1 if any blocked work waits for a free that nobody has promised.

  Holdings& operator+=(const Holdings& other);
};

/// A request that gathers room.
struct Head {
  Rank rank;
  Bytes need = 0;
  Bytes capacity = 0;  ///< For the whole group, as the head's member finds the device.
  std::uint64_t tick = 0;
  std::uint32_t member = 0;
  Kind kind = Kind::Buffers;
  Reach reach = Reach::All;
  std::uint8_t nested = 0;
  std::uint8_t impatient = 0;
  Bytes keeps = 0;  ///< What its own model has of its member's idle bytes.

  [[nodiscard]] bool exists() const { return rank.ticket != 0; }
};

/// What a member publishes. It has no padding, so that it can be compared and shared as words.
struct Row {
  Ticket asOf = 0;  ///< It was true after this ticket was drawn, and so is fresh for that request.
  Ticket asks = 0;  ///< The request for which it waits for fresh rows.
  Holdings holdings;
  Head head;
  /// Later requests do not gather room. Only those that take next to nothing pass.
  Rank softBarrier;
  /// No later request starts, unless running work waits for it.
  Rank hardBarrier;
  std::array<Candidate, 9> candidates{};
  /// If none of its nested waiters can go on: the youngest, and the bytes that it saw in their way.
  Ticket stuck = 0;
  Bytes immovable = 0;
  Bytes waitingBytes = 0;
  std::int32_t priority = std::numeric_limits<std::int32_t>::min();  ///< Of its first waiters.
  std::uint8_t waits = 0;
  std::uint8_t probes = 0;
  std::uint16_t passed = 0;  ///< See State::tallies.
  Bytes kept = 0;            ///< For its grants that are being carried out.

  /// Whether the other members must know of it before they grant anything.
  [[nodiscard]] bool contends() const {
    return waits != 0 || probes != 0 || hardBarrier < kLastRank;
  }
  bool operator==(const Row& other) const { return std::memcmp(this, &other, sizeof(Row)) == 0; }
};
static_assert(std::has_unique_object_representations_v<Row>);

struct Peer {
  std::uint16_t member = 0;
  // These three are always up to date.
  Bytes held = 0;
  Bytes limit = 0;
  Bytes reserve = 0;
  bool silent = false;  ///< It does not answer. It keeps what it holds, and nobody waits for it.
  Row row;

  [[nodiscard]] bool couldGive() const { return !silent && held > reserve; }
  /// A row is kept up to date only while its member contends or has been asked.
  [[nodiscard]] bool counts() const { return couldGive() || (!silent && row.contends()); }
  [[nodiscard]] bool freshFor(Ticket ticket) const {
    return !couldGive() || (row.asOf >= ticket && held <= row.holdings.held);
  }
};

struct Snapshot {
  Bytes page = kMinPageSize;  ///< The smallest.
  Bytes limit = 0;
  Bytes obtainable = kUnbounded;  ///< What the device would let the pool hold, if it has refused.
  Bytes reserve = 0;
  Bytes held = 0;
  /// In whole pages, with what budgets have been promised. A request for the rest is sure to fit.
  Bytes used = 0;
  Bytes scattered = 0;  ///< Free, but in used pages. A request for these may fit.
  Bytes slack = 0;      ///< The part of those that new pages would join.
  Bytes work = 0;       ///< What comes back once all budgets have ended.
  Bytes buffers = 0;    ///< What belongs to no budget and no model.
  /// The part of those that grants with Action::tally gave since the last ResetTally.
  Bytes acquired = 0;
  bool segments = false;
  bool settling = false;  ///< Another thread's driver calls or copies keep memory for a moment.
  std::vector<Footprint> models;
  std::map<TagId, Share> tags;  ///< Those that have a limit.

  // The counters, read before all else.
  Ticket ticket = 0;
  std::uint64_t tick = 0;

  std::uint16_t member = 0;
  bool grouped = false;
  std::vector<Peer> peers;
};

}  // namespace vrampool::scheduler
