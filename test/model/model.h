// Drives a pool with arbitrary operations, and checks it against what it was asked to do.
// The model test, the thread stress, the fuzzer and the soak all run this.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "driver/standin.h"
#include "model/accounts.h"
#include "pool/in_flight_use.h"
#include "pool/models.h"

namespace vrampool::test {

/// Gives a number below its argument.
using Choose = std::function<std::uint64_t(std::uint64_t)>;

inline Choose seeded(std::uint64_t seed) {
  return [random = std::mt19937_64(seed)](std::uint64_t bound) mutable { return random() % bound; };
}

/// Has the stand-in flag every call that can block and is made under the pool's lock.
class LockWatch {
 public:
  explicit LockWatch(const Pool& pool) {
    standin::watchLock([&pool] { return pool.lockedByThisThread(); });
  }
  LockWatch(const LockWatch&) = delete;
  LockWatch& operator=(const LockWatch&) = delete;
  ~LockWatch() { standin::watchLock({}); }
};

struct ModelOptions {
  /// The model is the pool's only user, so it can predict statistics and refusals.
  bool alone = true;
  /// Writes and checks contents. On the stand-in driver that is done by kernels that run late.
  bool data = true;
  OwnerId owner = 1;
  /// Set if pages may be larger than the pool's `pageSize`.
  Size largestPage = 0;
  /// Loads, leases, sleeps, wakes and closes models too and, if alone, changes the limit.
  bool models = false;
};

/// A broken expectation throws std::logic_error.
class Model {
 public:
  Model(Pool& pool, Choose choose, ModelOptions options = {});

  void step();
  /// What one step in fifty does, if there are models.
  void adjustModels();
  /// Compares the statistics with the model's own, and runs validate().
  void audit();
  /// Checks and frees every buffer, and ends every stream and model.
  void finish();

  [[nodiscard]] std::uint64_t refusals() const { return accounts_.refusals; }
  /// How often the rarer things have happened.
  struct Reached {
    std::uint64_t insideBudgets = 0;
    std::uint64_t savedBuffers = 0;
  };
  [[nodiscard]] const Reached& reached() const { return reached_; }

 private:
  struct UsedStream {
    StreamId id;
    StreamHandle handle;
    bool foreign;
  };
  struct Buffer {
    Allocation allocation;
    Charge charge;
    Budgets::Placement placement;
    StreamHandle stream;
    std::uint8_t value;
    bool orphan;  ///< Its stream has ended.
  };

  Size chooseSize();
  BudgetId chooseBudget();
  Request chooseRequest(const UsedStream& stream, BudgetId budget);
  void allocate(BudgetId budget);
  void allocateGroup();
  void note(const Allocation& allocation, const Request& request,
            const Budgets::Placement& placement, const UsedStream& stream);
  void release(std::size_t position);
  void endInFlightUse();
  void share();
  void passOn();
  void openStream();
  void closeStream(std::size_t position);
  void adjustMemory();
  void adjustShares();
  BudgetId openBudget(const BudgetRequest& request);
  void fillModel(ModelId model, BudgetKind kind);
  void letGoOf(ModelId model);
  void sleep(ModelId model);
  bool wake(ModelId model);
  void noteSaved(ModelId model);
  void unload(ModelId model, ModelState becomes);
  [[nodiscard]] bool asleep(const Buffer& buffer) const;
  [[nodiscard]] bool promised(const Request& request, const Budgets::Placement& placement) const;
  void paint(const Buffer& buffer);
  void verify(const Buffer& buffer);
  void checkRefusal(const Shortage& shortage, const Request& request) const;

  Pool& pool_;
  Models models_;
  Choose choose_;
  ModelOptions options_;
  bool kernels_;
  std::vector<TagId> tags_;
  std::vector<UsedStream> streams_;
  std::vector<Buffer> buffers_;
  std::map<Address, Address> ranges_;
  std::unique_ptr<InFlightUse> inFlight_;
  Budgets::Placement inFlightPlacement_;
  StreamHandle lastHostStream_ = 1000;
  std::array<ModelId, 3> modelIds_{};
  Reached reached_;
  Budgets budgets_;
  Accounts accounts_;
};

}  // namespace vrampool::test
