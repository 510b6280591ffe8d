// Takes models through their states: sleeps and wakes in the background, loads and unloads on the
// thread that defined them.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "admission/roster.h"
#include "pool/models.h"

namespace vrampool {

struct ModelDefinition {
  std::string name;
  Size limit = 0;
  bool pinned = false;
  bool canUnload = false;
  std::string copyOf{};
};

struct ModelCounts {
  struct Tally {
    std::uint64_t count = 0;
    double totalMs = 0;
  };
  Tally loads;
  Tally sleeps;
  Tally wakes;
  bool pinned = false;
};

/// A model as the queue sees it.
struct QueuedModel {
  enum class Move : std::uint8_t { None, Loading, Waking, Sleeping, Unloading, Clearing };

  ModelId id = kNoModel;
  OwnerId owner = kNoOwner;
  bool canUnload = false;
  ModelCounts counts;

  bool loaded = false;
  bool asleep = false;
  bool closed = false;
  Move move = Move::None;
  Clock::time_point moveBegan;
  BudgetId budget = kNoBudget;  ///< Of a load or a wake.
  Size loadedBytes = 0;         ///< What the latest load took.
  Size neededToLoad = 0;        ///< At least, if the latest ran out of memory.
  /// For its oldest lease: wakes that ran out of pages, and turns that found no room for a budget.
  unsigned letdowns = 0;

  /// Why it could not come, or could not leave. Requests up to the ticket do not try again.
  struct Failure {
    std::exception_ptr error;
    Ticket upTo = 0;
  };
  Failure coming;
  Failure leaving;

  std::set<Ticket> leases;   ///< That wait.
  std::set<Ticket> errands;  ///< That want it to leave.
  Ticket chosenFor = 0;      ///< The waiter that wants its room.
  std::uint64_t lastUse = 0;
  // Its turn: it serves those who waited for it, and newcomers for as long as it took to come.
  Ticket servesUpTo = 0;
  Clock::time_point servesUntil;

  [[nodiscard]] Size bytesToLoad() const { return std::max(loadedBytes, neededToLoad); }
  [[nodiscard]] bool awake() const { return loaded && !asleep && move == Move::None; }
  [[nodiscard]] bool arriving() const { return move == Move::Loading || move == Move::Waking; }
  [[nodiscard]] bool departing() const { return move != Move::None && !arriving(); }
};

/// Needs the queue's mutex.
class ModelMover {
 public:
  /// `serve` is called, with the mutex, when a move has ended in the background.
  ModelMover(Pool& pool, std::mutex& mutex, Roster& roster, std::function<void()> serve)
      : pool_(pool), models_(pool), mutex_(mutex), roster_(roster), serve_(std::move(serve)) {}
  ModelMover(const ModelMover&) = delete;
  ModelMover& operator=(const ModelMover&) = delete;
  /// Lets go of the mutex until no move runs in the background.
  void awaitMoves(std::unique_lock<std::mutex>& lock);

  ModelId define(OwnerId owner, const ModelDefinition& definition);
  /// Throws Error(Closed) unless it is open.
  QueuedModel& at(ModelId id);
  std::map<ModelId, QueuedModel>& all() { return all_; }
  [[nodiscard]] bool any() const { return !all_.empty(); }
  Pool& pool() { return pool_; }
  Models& models() { return models_; }

  // For a model that is not moving. `bytes` are kept for it meanwhile.
  void bringIn(QueuedModel& model, Size bytes);
  /// Puts it to sleep, or else unloads it if that loses nothing.
  void sendOut(QueuedModel& model);
  void unload(QueuedModel& model, const std::exception_ptr& whyNotAsleep = {});

  // The answers of its own thread.
  void endLoad(QueuedModel& model, bool loaded);
  void endUnload(QueuedModel& model);
  /// At any time.
  void close(QueuedModel& model) noexcept;

 private:
  using Move = QueuedModel::Move;
  using Done = std::function<void(QueuedModel&, const std::exception_ptr&)>;

  void inBackground(QueuedModel& model, Move move, std::function<void()> work, Done done);
  void wake(QueuedModel& model);
  void cannotSleep(QueuedModel& model, const std::exception_ptr& error, bool noRoom);
  void clear(QueuedModel& model);
  void begin(QueuedModel& model, Move move);
  void end(QueuedModel& model) noexcept;
  void giveTurn(QueuedModel& model) const;
  void publishState(const QueuedModel& model) noexcept;
  void tell(QueuedModel& model, ModelEvent::Kind kind, const std::exception_ptr& error = {});

  Pool& pool_;
  Models models_;
  std::mutex& mutex_;
  Roster& roster_;
  std::function<void()> serve_;
  std::map<ModelId, QueuedModel> all_;
  std::size_t jobs_ = 0;
  std::condition_variable jobEnded_;
};

}  // namespace vrampool
