// The queue in which requests wait for room in a pool, as its clients see it.
#pragma once

#include "runtime/driver.h"

namespace vrampool {

/// Thread-safe. When there may be room it wakes every client that waits, and the first to call
/// collect() serves all. So a client whose thread is busy delays nobody else. A call that takes a
/// `client` does not wake that one, so collect() must follow it.
class AdmissionQueue : private Reclaimer {
 public:
  /// With a member, the pool keeps to that one's group, and must hold no memory yet.
  explicit AdmissionQueue(Pool& pool, std::shared_ptr<group::Member> member = nullptr,
                          WarningSink warn = {});
  AdmissionQueue(const AdmissionQueue&) = delete;
  AdmissionQueue& operator=(const AdmissionQueue&) = delete;
  ~AdmissionQueue() override;

  void join(OwnerId client, Clients::Wake wake);
  /// Drops the client's requests, and closes its models and stores. What it was given goes back
  /// with Pool::releaseOwner(). It waits for a grant that is under way.
  void leave(OwnerId client) noexcept;

  /// Throws OutOfMemory if it would not fit an empty pool.
  Ticket submit(OwnerId client, Submission submission);
  /// Unless the request fits at this last moment or has ended, it ends as timed out.
  void expire(OwnerId client, Ticket ticket);
  /// Takes the request out of the queue, with no outcome. False if it has ended already.
  bool withdraw(OwnerId client, Ticket ticket, Fate fate = Fate::Aborted);
  /// Serves the queue, and hands over the client's outcomes in order.
  std::vector<Outcome> collect(OwnerId client);
  /// Takes the request's budget, if that grant is all there is to collect.
  BudgetId collectAlone(OwnerId client, Ticket ticket);
  /// Ends granted work. With `teaches`, a lease's peak counts towards its model's budget.
  void release(Ticket work, BudgetId budget, bool teaches = false);

  // Models.
  ModelId defineModel(const std::string& name, Size limit, const scheduler::Definition& definition,
                      const std::string& copyOf = {});
  void endLoad(OwnerId client, ModelId model, bool loaded);
  void endUnload(OwnerId client, ModelId model);
  /// A model or a store. Requests that wait for it fail.
  void close(EvictableId id);
  [[nodiscard]] std::map<ModelId, ModelCounts> modelCounts();

  // Tiered stores.
  EvictableId defineStore(OwnerId client);
  void offer(const scheduler::Offer& offer);
  void endEviction(EvictableId store, bool freedAny);
  /// Without a `lack` the use has its tensors, and runs. False if it has left the queue meanwhile.
  bool endTry(OwnerId client, Ticket ticket, std::optional<Size> lack);

  /// Sets the pool's limit and trims to it. What is in use beyond that goes back as it is freed.
  void setPoolLimit(Size bytes);
  /// The same for the limit as it is, after an overdraft. It also restores the reserve.
  void shrink();
  /// Closes it in the pool, and ends the requests that wait for buffers on it.
  void closeStream(StreamId stream);
  /// For a pool that closes, or a process that exits.
  void stopAgent() noexcept { driver_.stopAgent(); }

  void setLimit(std::size_t waiters);
  [[nodiscard]] QueueStats stats();

 private:
  /// A call's tries so far.
  struct Tries {
    Ticket ticket = 0;
    Clock::time_point deadline;
    int unaided = 0;
  };

  bool makeRoom(const Shortfall& shortfall, WaitId& waitId) override;
  void endCall(WaitId waitId) noexcept override;
  Ticket submitBlocked(const Shortfall& shortfall);
  bool awaitBlocked(Driver::Guard& guard, Tries& tries);
  void describeParent(Submission& submission) const;
  /// Takes one step with the mutex, and what follows from it.
  void step(scheduler::Event event);

  Pool& pool_;
  Driver driver_;
  std::map<WaitId, Tries> waits_;
  WaitId lastWaitId_ = 0;
};

}  // namespace vrampool
