// Where room could come from, summed over the group, and what that means for one request.
#pragma once

#include "scheduler/state.h"

namespace vrampool::scheduler {

enum class Prospect : std::uint8_t {
  Fits,        ///< It can start now.
  Gathers,     ///< Room comes without any later request being served.
  OwnLimit,    ///< Its tag's or its model's limit admits it once running work has ended.
  Blocked,     ///< The room is held by work that waits itself.
  Unpromised,  ///< Only frees that nobody has promised could help.
  Impossible,  ///< It would not fit if all but the pinned models had left.
};

struct Assessment {
  Prospect prospect;
  Cause cause = Cause::None;
  Bytes need = 0;        ///< In whole pages, with what its model lacks.
  Bytes reach = 0;       ///< What it could have without any such free.
  Bytes fromStores = 0;  ///< Tensors leave only for what nothing else can give.
};

/// How a head is to get its room.
struct Plan {
  std::vector<Candidate> victims;      ///< This member's.
  std::vector<std::uint16_t> members;  ///< The others that have victims.
  bool enough = true;
  bool awaitsWork = false;  ///< Until that has ended nobody leaves, so that idle models can serve.
  Bytes surplus = 0;        ///< What others may take without making the head wait for more work.
};

enum class Way : std::uint8_t { Evict, Unload, Stay };
/// How a model could leave for the request with this ticket.
Way wayOut(const Evictable& model, Ticket ticket);

/// A view of the state, which must not change while it is used.
class Supply {
 public:
  /// `priority` is the highest that any member's first waiters have. `oldest` is their oldest.
  Supply(const State& state, std::int32_t priority, Ticket oldest);

  [[nodiscard]] const Holdings& own() const { return own_; }
  [[nodiscard]] const Holdings& all() const { return all_; }
  [[nodiscard]] Bytes capacity() const { return capacity_; }
  /// What this member can take without any help.
  [[nodiscard]] Bytes free() const { return free_; }
  /// What neither a trim nor an eviction would give.
  [[nodiscard]] Bytes immovable() const { return all_.used - all_.idle - all_.unloadable; }
  /// By how much the members hold more than the limit.
  [[nodiscard]] Bytes excess() const { return all_.held - limit_; }
  [[nodiscard]] bool freshFor(Ticket ticket) const;
  [[nodiscard]] bool hasTurn(const Evictable& model) const {
    return model.turn.priority >= priority_;
  }

  [[nodiscard]] Assessment assess(const Waiter& waiter) const;
  /// The same for a use that was refused. It waits for no work but its own store's.
  [[nodiscard]] Assessment assessUse(const Waiter& waiter) const;
  /// What it could have if only the work around it stayed.
  [[nodiscard]] Bytes roomBesideFamily(const Waiter& waiter) const;
  /// Every member that has the same rows finds the same plan. `own` is the head's model.
  [[nodiscard]] Plan planFor(const Head& head, EvictableId own) const;
  /// How far this member must trim, so that another member's head finds its room unclaimed.
  [[nodiscard]] Bytes keepFor(const Head& head) const;
  /// What a request takes from a head's surplus by keeping its own idle model on the device.
  [[nodiscard]] Bytes idleBytesOf(EvictableId id) const;
  [[nodiscard]] const std::vector<Candidate>& stores() const { return stores_; }
  /// Fills in the holdings and the candidates, as other members may count on them.
  void describe(Row& row, EvictableId headsModel) const;

 private:
  void countModel(EvictableId id, const Evictable& model, Ticket oldest);
  void countPeer(const Peer& peer);
  [[nodiscard]] std::vector<Candidate> ownCandidates(EvictableId except) const;
  [[nodiscard]] Bytes arrivalOf(const Request& request) const;
  [[nodiscard]] bool isRefused(const Waiter& waiter) const;
  [[nodiscard]] Bytes needOf(const Waiter& waiter) const;
  [[nodiscard]] bool fits(const Waiter& waiter, Bytes need) const;
  [[nodiscard]] Bytes roomFor(const Request& request) const;
  [[nodiscard]] Bytes atOnce(const Request& request) const;
  [[nodiscard]] std::optional<Assessment> assessOwnLimits(const Waiter& waiter) const;
  [[nodiscard]] Assessment assessWait(const Waiter& waiter, Bytes need, Bytes least) const;

  const State& state_;
  const Snapshot& memory_;
  const std::int32_t priority_;
  Holdings own_;
  Holdings others_;
  Holdings all_;
  Bytes claimedByOthers_ = 0;
  Bytes limit_;
  Bytes capacity_ = 0;
  Bytes free_ = 0;
  Bytes tensors_ = 0;
  bool storeEvicts_ = false;
  std::vector<Candidate> models_;
  std::vector<Candidate> stores_;
};

}  // namespace vrampool::scheduler
