// The queue in which requests wait for room in a pool.
#pragma once

#include "admission/dispatcher.h"
#include "admission/shrinker.h"

namespace vrampool {

/// Serves requests in order of arrival, with these exceptions. Nested ones go first. One is passed
/// if its own limit or its model holds it back, or if it is stuck: no running work can make room
/// for it, and none has come for a while. Leases pass as Turns allows. A provider's requests wait
/// only behind each other, and outside the limit: their callers may hold what the rest are waiting
/// for. The provider tries their fronts() and withdraws each when it has ended.
///
/// Thread-safe. When there may be room it wakes every client that waits, and the first to call
/// collect() serves all. So a client whose thread is busy delays nobody else. Only leave() waits
/// for the device: a try that would is made in the background.
class AdmissionQueue : private Listener {
 public:
  explicit AdmissionQueue(Pool& pool);
  AdmissionQueue(const AdmissionQueue&) = delete;
  AdmissionQueue& operator=(const AdmissionQueue&) = delete;
  ~AdmissionQueue() override;

  void join(OwnerId client, Roster::Wake wake);
  /// Drops the client's requests, and closes its models. What it was given goes back with
  /// Pool::releaseOwner().
  void leave(OwnerId client) noexcept;

  /// Throws OutOfMemory if the demand could never fit. It ends with Error(QueueFull) if it would
  /// wait in a full queue. Follow this and the next two with collect(): they do not wake their own
  /// client.
  Ticket submit(OwnerId client, Demand demand);
  /// Unless the request fits at this last moment or has ended, it ends as timed out.
  void expire(OwnerId client, Ticket ticket);
  /// Takes the request out of the queue, with no outcome. False if it has ended already.
  bool withdraw(OwnerId client, Ticket ticket, Fate fate = Fate::Aborted);
  /// Serves the queue, and hands over the client's outcomes in order.
  std::vector<Outcome> collect(OwnerId client);
  /// Takes the request's budget, if that grant is all there is to collect and nobody waits.
  BudgetId collectAlone(OwnerId client, Ticket ticket);
  /// The requests that the provider, or the pool, could grant next, oldest first.
  [[nodiscard]] std::vector<Place> fronts(ProviderId provider) const;

  /// When collect() should next be called even though nothing has happened.
  [[nodiscard]] std::optional<Clock::duration> patience() const;

  // Models. Follow these with collect(), which also hands over their events.
  ModelId defineModel(OwnerId client, const ModelDefinition& definition);
  /// A lease that keeps no bytes, or kNoBudget unless the model's memory is in place.
  BudgetId holdModel(OwnerId client, ModelId model, BudgetId within);
  void endLoad(ModelId model, bool loaded);
  void endUnload(ModelId model);
  /// Its waiters must have been withdrawn.
  void closeModel(ModelId model);
  [[nodiscard]] std::map<ModelId, ModelCounts> modelCounts();
  Size idleModelBytes();

  /// Sets the pool's limit and trims to it. What is in use beyond that goes back as it is freed.
  void setPoolLimit(Size bytes);
  /// The same for the limit as it is, after an overdraft. It also restores the reserve.
  void shrink() { shrinker_.shrink(); }
  /// Releases it in the pool. Requests that wait within it become ordinary ones.
  void releaseBudget(BudgetId budget, ModelId leased = kNoModel);
  /// Closes it in the pool, and ends the requests that wait for buffers on it.
  void closeStream(StreamId stream);

  /// Whether any request waits, here or in another member of its group.
  [[nodiscard]] bool contended();

  // In a group.
  /// From now on its waiters take turns with those of the other members.
  void shareWith(std::shared_ptr<Others> others);
  /// Does the work of collect() for no client. With `news`, refused requests are tried again.
  void serve(bool news);
  /// With `evict`, the model that is first to go does so, if it is idle.
  Offer offer(bool evict);

  void setLimit(std::size_t waiters);
  [[nodiscard]] QueueStats stats() const;

 private:
  void onRoom() noexcept override { dispatcher_.noteRoom(); }
  void onClose() noexcept override { onRoom(); }

  Pool& pool_;
  mutable std::mutex mutex_;  ///< Taken before the pool's lock.
  Roster roster_;
  ModelMover mover_;
  Dispatcher dispatcher_;
  Shrinker shrinker_;
};

}  // namespace vrampool
