// One thread's use of a pool through its queue, as lib/models makes it: models that load, run,
// sleep, unload and close, with waits that time out or are aborted. Several run side by side.
#pragma once

#include <condition_variable>
#include <list>

#include "model/model.h"
#include "runtime/admission_queue.h"

namespace vrampool::test {

/// The pool is on the stand-in driver. A broken expectation, or a hang, throws std::logic_error.
class Client {
 public:
  struct Reached {
    std::uint64_t leases = 0;
    std::uint64_t wakes = 0;
    std::uint64_t unloads = 0;
    std::uint64_t givenUp = 0;
  };

  /// No model has more than `modelBytes` after its load, and no work needs more than half of that.
  /// The pool has room for two of each, and one client at most `nests`, one request at a time. So
  /// no wait is a circle, and every request that is not given up must be served.
  Client(Pool& pool, AdmissionQueue& queue, OwnerId owner, Choose choose, Size modelBytes,
         bool nests);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  /// Ends as a worker thread does that dies, in the middle of whatever it was doing.
  ~Client();

  void step();
  /// Compares the figures of its models and its tag with its own, and runs validate().
  void audit();
  /// Ends its work, and waits for the outcome of every request.
  void settle();
  /// Closes its models too.
  void finish();

  [[nodiscard]] const Reached& reached() const { return reached_; }

 private:
  struct Buffer {
    Allocation allocation;
    Size bytes;
    std::uint8_t value;
  };
  using Buffers = std::vector<Buffer>;
  struct Tenant {
    ModelId id = kNoModel;
    std::vector<Size> sizes;  ///< That each load asks for.
    Buffers residents;
    bool loaded = false;
    bool closing = false;
  };
  struct Wait {
    Submission asked;
    Tenant* tenant;
    bool closes;
    bool mayTimeOut;
    bool circular;  ///< It asks a model to leave, inside a lease of that.
  };
  /// Something that has begun, and ends at a later step.
  struct Job {
    enum class Kind : std::uint8_t { Work, Load, Unload };
    Kind kind;
    Tenant* tenant;
    BudgetId budget;
    Ticket ticket = 0;
    Submission asked{};
    Buffers buffers{};
  };

  void submit(const Submission& asked, Tenant* tenant, bool closes = false);
  void ask();
  void define(Tenant& tenant);
  void close(Tenant& tenant);
  void withdrawAll(const Tenant& tenant);
  void giveUp();
  void collect();
  [[nodiscard]] bool mayNest() const;
  void awaitNews();
  [[nodiscard]] std::string describeWaits() const;
  void onNotice(const Outcome& outcome);
  void onOutcome(const Outcome& outcome);
  [[nodiscard]] bool waitsWithin(const Job& job) const;
  bool endAJob();
  void run(Job& job);
  bool add(Buffers& buffers, Size bytes, BudgetId budget);
  void check(const Buffers& buffers) const;
  void free(Buffers& buffers);

  Pool& pool_;
  AdmissionQueue& queue_;
  const OwnerId owner_;
  Choose choose_;
  const Size modelBytes_;
  const bool nests_;
  const std::string name_;
  const TagId tag_;
  const StreamId stream_;
  const StreamHandle handle_;
  std::array<Tenant, 3> tenants_;
  std::map<Ticket, Wait> waits_;
  std::list<Job> jobs_;
  Reached reached_;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool news_ = false;
};

/// What a pool and its queue still hold once every client has gone, or nothing.
std::string leftovers(Pool& pool, AdmissionQueue& queue);

}  // namespace vrampool::test
