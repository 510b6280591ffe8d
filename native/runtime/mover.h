// Carries out what the scheduler asks for models, and keeps their counts.
#pragma once

#include <functional>
#include <map>

#include "pool/models.h"
#include "runtime/clients.h"
#include "scheduler/protocol.h"

namespace vrampool {

struct ModelCounts {
  struct Tally {
    std::uint64_t count = 0;
    double totalMs = 0;
  };
  Tally loads;
  Tally sleeps;
  Tally wakes;
  bool pinned = false;
  Size budgetBytes = 0;  ///< As learned.
};

/// Work that waits for the device.
struct Job {
  std::function<void()> run;  ///< Without the queue's mutex.
  /// With it, and with what `run` threw.
  std::function<void(const std::exception_ptr&)> finish;
  std::function<void()> abandon{};  ///< Comes before `finish` if `run` could not be started.
};

/// Needs the queue's mutex.
class Mover {
 public:
  using Report = std::function<void(scheduler::Event)>;

  /// `report` tells the scheduler of the end of a move.
  Mover(Pool& pool, Clients& clients, Report report)
      : pool_(pool), models_(pool), clients_(clients), report_(std::move(report)) {}

  ModelId define(const std::string& name, const std::string& copyOf, Size limit,
                 const scheduler::Definition& definition);
  /// Frees the name. The scheduler has it cleared, and then forgotten.
  void close(ModelId id) noexcept;
  void closeAllOf(OwnerId owner) noexcept;
  void forget(ModelId id) noexcept;

  // Each of these gives the job that is left to do, if any.
  std::optional<Job> evict(const scheduler::Action& action, bool mayFence);
  Job restore(const scheduler::Action& action);
  std::optional<Job> load(const scheduler::Action& action);
  void unload(const scheduler::Action& action);
  Job clear(ModelId id);

  // The answers of a model's owner.
  void endLoad(ModelId id, bool loaded);
  void endUnload(ModelId id);

  /// Why its last move failed, or why it cannot sleep at all. Null if it can.
  [[nodiscard]] std::exception_ptr errorOf(ModelId id) const;
  [[nodiscard]] std::map<ModelId, ModelCounts> counts() const;

 private:
  struct Record {
    OwnerId owner = kNoOwner;
    bool closed = false;
    ModelCounts counts{};
    Clock::time_point began{};
    double restoredMs = 0;  ///< The restores that the wake under way has taken so far.
    BudgetId load = kNoBudget;
    std::exception_ptr error{};

    [[nodiscard]] double milliseconds() const {
      return std::chrono::duration<double, std::milli>(Clock::now() - began).count();
    }
  };

  Record& begin(ModelId id);
  void beginLoad(const scheduler::Action& action);
  void setState(ModelId id, ModelState state) noexcept;
  void tell(ModelId id, Notice::Type type, double milliseconds, Outcome outcome = {});

  Pool& pool_;
  Models models_;
  Clients& clients_;
  const Report report_;
  std::map<ModelId, Record> records_;
};

}  // namespace vrampool
