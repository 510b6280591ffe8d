// A pool's place in a group: its slot, its claims and its row. It decides nothing.
#pragma once

#include <memory>
#include <mutex>

#include "alloc/physical/allotment.h"
#include "group/directory.h"

namespace vrampool::group {

/// A member that has not answered for this long counts as stopped.
constexpr std::chrono::milliseconds kSilence{250};

/// It calls neither the pool nor its queue, so both may call it with their locks held. Its own
/// mutex is taken last.
class Member final : public Allotment {
 public:
  /// Members whose `device` is the same share a limit. Throws Error(Config), naming `origin`.
  Member(const std::string& group, const std::string& origin, const std::string& device);
  ~Member() override { leave(); }

  // For the pool, on any thread.
  void setLimit(Size bytes) noexcept override;
  bool claim(Size total) noexcept override;
  void settle(Size total, Size reserve) noexcept override;
  void noteChange() noexcept override;
  void leave() noexcept override;
  [[nodiscard]] Size limit() const noexcept override { return sums().limit; }
  [[nodiscard]] Size ceiling() const noexcept override;
  [[nodiscard]] GroupStats describe() const override;
  void lookForDeaths() noexcept override { lookForDeaths(true); }
  void setPinned(Size bytes) noexcept override;
  [[nodiscard]] Size pinnedByAll() const noexcept override;

  // For the queue, with its mutex.
  [[nodiscard]] std::uint16_t index() const { return static_cast<std::uint16_t>(index_); }
  [[nodiscard]] scheduler::Counters<Word>& counters() const { return file_.contents().counters; }
  [[nodiscard]] Futex& futex() const { return slot_.futex; }
  /// Whether another member's row contends, or the members hold more than the limit.
  [[nodiscard]] bool contended() const;
  [[nodiscard]] bool isAsked() const { return slot_.owes(); }
  /// Comes before the pool's figures are taken. The next row answers all who have asked so far.
  void beginRow() { answering_ = slot_.asked; }
  void readPeers(std::vector<scheduler::Peer>& peers);
  void publish(const scheduler::Row& row);
  void ask(std::size_t member) const { file_[member].ask(); }
  /// With `all` false, it looks only at members that hold memory or contend.
  void lookForDeaths(bool all) noexcept;
  /// Whether a member has died so lately that the driver may still have its memory.
  bool mourns();

  /// Whether noteChange() was called since the last listing.
  [[nodiscard]] bool hasChanged() const { return changed_; }
  [[nodiscard]] bool listIsWanted() const { return slot_.listWanted != 0; }
  /// `read` gives the Listing.
  template <class Read>
  void list(const Read& read) {
    changed_ = false;
    show({read()});
  }
  /// What its users must be told of the group.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  struct Sums {
    Size limit;
    Size others = 0;  ///< What they hold.
  };
  /// An answer that was found to be owed.
  struct Debt {
    std::uint64_t answered = 0;
    std::optional<Clock::time_point> since;
  };

  template <class Use>
  void forEachOther(const Use& use) const;
  [[nodiscard]] Sums sums() const;
  bool hasDied(std::size_t index) noexcept;
  void askAll() const;
  void show(Listing listing);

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
  /// Keeps stores from reaching a slot that leave() has passed on.
  std::mutex mutex_;

  std::array<Debt, kSlots> debts_{};
  std::uint64_t answering_ = 0;
  std::uint64_t deaths_;
  Clock::time_point mournsUntil_;
};

}  // namespace vrampool::group
