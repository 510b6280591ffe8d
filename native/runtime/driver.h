// Feeds the scheduler its events, and carries out its actions on a pool.
#pragma once

#include <condition_variable>
#include <deque>

#include "group/member.h"
#include "runtime/agent.h"
#include "runtime/mover.h"
#include "scheduler/step.h"

namespace vrampool {

/// It decides nothing. Methods need `mutex` unless they say otherwise, and that is taken before the
/// pool's lock. Nothing waits for the device with it: such work is a Job.
class Driver : private Listener {
 public:
  using Guard = std::unique_lock<std::mutex>;

  /// A request whose thread waits for it.
  struct Blocked {
    bool mayFence = true;
    std::optional<bool> granted{};
    std::deque<Job> jobs{};  ///< Its evictions, which that thread carries out.
  };

  /// In a group, the pool must hold no memory yet.
  Driver(Pool& pool, std::shared_ptr<group::Member> member, WarningSink warn);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  /// Waits for the jobs.
  ~Driver() override;

  /// Gives the request its ticket.
  void stamp(scheduler::Request& request);
  void submit(const scheduler::Request& request);
  /// One step. Its actions wait for run().
  void tell(scheduler::Event event) { scheduler::step(state_, std::move(event), actions_); }
  /// Carries out actions, and takes the steps that follow, until there are no more. The outcomes of
  /// `caller` wake nobody, since it collects them next.
  void run(OwnerId caller = kNoOwner) noexcept;
  /// Ends a client's request that the scheduler has not ended.
  void cancel(Ticket ticket, Fate fate, Outcome outcome);
  /// For a request that is still open, or that has just failed for this cause.
  [[nodiscard]] Outcome timeoutOf(Ticket ticket, Cause cause, scheduler::Bytes loadNeeds = 0);

  /// These two let go of the mutex.
  void runJob(Guard& guard, const Job& job) noexcept;
  /// Until something may have changed, or at most until `deadline`. Follow it with run().
  void await(Guard& guard, Clock::time_point deadline);
  /// Lets go of the mutex until no grant for the client is being made on another thread.
  void awaitGrantsFor(Guard& guard, OwnerId client);
  /// Needs no mutex. Afterwards timers fire only when run() is called, and other members get no
  /// answer.
  void stopAgent() noexcept { agent_.stop(); }

  [[nodiscard]] const scheduler::State& state() const { return state_; }
  [[nodiscard]] group::Member* member() const { return member_.get(); }
  scheduler::Snapshot snapshot();
  [[nodiscard]] std::map<ModelId, ModelCounts> modelCounts() const;
  [[nodiscard]] QueueStats stats() const;

  std::mutex mutex;
  Clients clients;
  Mover mover;
  std::map<Ticket, Blocked> blocked;

 private:
  using TimerKey = std::pair<scheduler::TimerKind, std::uint64_t>;

  void onRoom() noexcept override;
  void onClose() noexcept override { onRoom(); }
  std::optional<Clock::time_point> round() noexcept;
  void drain();
  void perform(const scheduler::Action& action);
  void grant(const scheduler::Action& action);
  void endGrant(Ticket ticket, bool fits, Outcome outcome);
  void fail(const scheduler::Action& action);
  void failAll(const std::exception_ptr& error);
  void move(const scheduler::Action& action);
  void start(std::optional<Job> job);
  BudgetId tallyOf(TagId tag);
  void resetTallies() noexcept;
  [[nodiscard]] group::Listing listing() const;
  void setTimer(const scheduler::Action& action);
  void fireTimers();
  [[nodiscard]] std::optional<Clock::time_point> nextTimer() const;

  Pool& pool_;
  const std::shared_ptr<group::Member> member_;
  const WarningSink warn_;
  scheduler::State state_;
  scheduler::Actions actions_;
  std::size_t performed_ = 0;
  bool mustLook_ = false;
  bool looked_ = false;  ///< During this run.

  scheduler::Counters<group::Word> ownCounters_{};
  scheduler::Counters<group::Word>& counters_ = member_ ? member_->counters() : ownCounters_;
  std::map<TimerKey, Clock::time_point> timers_;
  std::optional<Clock::time_point> agentWakes_;
  std::optional<Clock::time_point> listDue_;
  std::map<TagId, BudgetId> tallies_;
  BudgetId probeBudget_ = kNoBudget;

  std::size_t jobs_ = 0;
  std::multiset<OwnerId> granting_;  ///< The client of each grant that is a job.
  std::condition_variable changed_;

  // onRoom() uses these, with the pool's lock and without the mutex.
  std::atomic<bool> room_{false};
  std::atomic<bool> agentWatches_{false};
  Futex ownFutex_{};
  Agent agent_;
};

}  // namespace vrampool
