// What is true in a world, whatever its schedulers believe. The oracle reads nothing else.
#pragma once

#include <map>
#include <set>
#include <stdexcept>

#include "scheduler/scenario.h"

namespace vrampool::proof {

/// A rule has been broken.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The books of a member's pool.
struct Pool {
  Bytes held = 0;
  Bytes claim = 0;  ///< Others see it as held, but it may yet be withdrawn.
  Bytes weights = 0;
  Bytes budgets = 0;
  Bytes buffers = 0;  ///< With the tensors of stores.
  Bytes tagged = 0;
  Bytes taggedBuffers = 0;
  bool deviceRefused = false;
  bool stopped = false;
  bool dead = false;

  [[nodiscard]] Bytes loose() const { return budgets + buffers; }
  [[nodiscard]] Bytes used() const { return weights + wholePages(loose()); }
};

enum class Move : std::uint8_t { None, Evict, Restore, Load, Unload, Clear };

struct Model {
  bool loaded = false;
  Bytes present = 0;  ///< A store's idle tensors.
  Move move = Move::None;
  Bytes bytes = 0;  ///< What an eviction or a restore is to move, or what is still kept for a load.
  bool release = false;
  bool saveFailed = false;
  int leases = 0;
  int trips = 0;  ///< Since the last request ended: 1 if it has left, 2 if it has also come back.
};

enum class Stage : std::uint8_t { Unborn, Waiting, Running, Ended };

struct Job {
  Stage stage = Stage::Unborn;
  Ticket ticket = 0;
  Bytes holds = 0;
  Bytes budget = 0;
  Bytes lent = 0;
  Bytes claim = 0;
  int awaits = 0;       ///< The jobs within it that it still waits for.
  bool trying = false;  ///< Its Grant is being carried out.
  bool borrowed = false;
  bool tallied = false;
  bool repeated = false;
  bool expired = false;
};

/// A thread that is blocked in an allocation, for a job or for a load.
struct Miss {
  int member = 0;
  int job = kNone;
  EvictableId model = 0;
  Bytes bytes = 0;
  Bytes pages = 0;  ///< What those bytes would have added to the pool, when it began.
};

struct Facts {
  const Scenario* scenario = nullptr;
  Bytes limit = 0;
  Bytes device = scheduler::kUnbounded;  ///< What programs outside the group leave to it.
  std::vector<Pool> pools;
  std::vector<Model> models;
  std::vector<Job> jobs;
  std::set<int> waiting;
  std::set<int> running;
  std::map<Ticket, Miss> misses;

  [[nodiscard]] const JobSpec& spec(int job) const { return scenario->jobs[job]; }
  [[nodiscard]] const Model& model(EvictableId id) const { return models[id - 1]; }
  [[nodiscard]] Model& model(EvictableId id) { return models[id - 1]; }
  /// The running job that it is known to be nested in.
  [[nodiscard]] int parentOf(int job) const {
    if (spec(job).request.hidden) return kNone;
    int outer = spec(job).within;
    while (outer != kNone && jobs[outer].stage != Stage::Running) {
      outer = spec(outer).request.hidden ? kNone : spec(outer).within;
    }
    return outer;
  }
};

}  // namespace vrampool::proof
