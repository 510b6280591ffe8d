// A pool's place in a group: its slot, its claims and its asks.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "admission/others.h"
#include "alloc/physical/allotment.h"
#include "group/census.h"
#include "group/group_file.h"
#include "pool/stats.h"

namespace vrampool::group {

/// Thread-safe. It calls neither the pool nor its queue, so both may call it with their locks held.
/// It needs an Agent to answer the others.
class Member final : public Allotment, public Others, public std::enable_shared_from_this<Member> {
 public:
  /// Members whose `device` is the same share a limit. Throws Error(Config), naming `origin`.
  Member(const std::string& group, const std::string& origin, const std::string& device);
  ~Member() override { leave(); }

  // For the pool.
  void setLimit(Size bytes) noexcept override;
  bool claim(Size total) noexcept override;
  void settle(Size total, Size reserve) noexcept override;
  void noteChange() noexcept override;
  void leave() noexcept override;
  [[nodiscard]] Size limit() const noexcept override { return census().limit(); }
  [[nodiscard]] Size ceiling() const noexcept override;
  [[nodiscard]] GroupStats describe() const override;
  void lookForDeaths() noexcept override;
  [[nodiscard]] bool mourns() const noexcept override;
  Reply ask(const Plea& plea) override;
  void setPinned(Size bytes) noexcept override;
  [[nodiscard]] Size pinnedByAll() const noexcept override;

  // For its queue.
  Elsewhere look(const Standing& standing) override;
  [[nodiscard]] bool anyWaits() const override { return census().anyLack(); }
  void wish(const Wish& wish) noexcept override;

  // For the agent.
  [[nodiscard]] Slot& slot() const { return slot_; }
  [[nodiscard]] const GroupFile& file() const { return file_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Census census() const;
  /// Whether noteChange() was called since the last time.
  bool takeChange() { return changed_.exchange(false); }
  [[nodiscard]] bool hasWish() const { return slot_.asks[kQueue].target > 0; }
  /// Keeps the queue's place in line. False if it has none.
  bool refreshWish();
  /// Whether a waiter may now see something else than at its latest look(). If so, all must look.
  bool wishHasNews();
  /// For a round that began at that time and with that bell.
  void answer(const Gift& gift, Time began, std::uint32_t bell);

 private:
  template <class Use>
  void forEachOther(const Use& use) const;
  void questionAll(bool evenAtReserve = false) const;
  void wakeAskers() const;
  void publishCalls();
  bool awaitMemory(const Ask& ask, bool patient);
  [[nodiscard]] Elsewhere elsewhere(Rank rank) const;
  [[nodiscard]] Rank rankIn(const Standing& standing) const;
  [[nodiscard]] Ask askFor(Size target, Size obtainable, Rank rank, std::uint64_t flags) const;

  const std::string name_;
  const std::string deviceName_;
  const std::uint64_t device_;
  GroupFile file_;
  const std::size_t index_;
  Slot& slot_;
  /// By slot, the life that is known to have ended. Nobody clears a dead member's slot but the next
  /// occupant.
  std::array<Word, kSlots> ended_{};
  std::atomic<bool> changed_{false};

  std::mutex mutex_;
  std::list<Ask> calls_;
  Ask wish_{};
  Time wishedSince_ = 0;  ///< Without a break.
  Time questionedAt_ = 0;
  std::map<Rank, Elsewhere> seen_;  ///< What each waiter saw at its latest try.
};

}  // namespace vrampool::group
