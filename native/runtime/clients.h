// A queue's clients, their open requests, and the statistics of how those have ended.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "base/futex.h"
#include "config/settings.h"
#include "runtime/submission.h"

namespace vrampool {

struct QueueStats {
  std::uint64_t depth = 0;
  std::uint64_t peakDepth = 0;
  std::uint64_t limit = kDefaultQueueLimit;
  Size waitingBytes = 0;
  Cause waitingFor = Cause::None;
  std::uint64_t admitted = 0;
  std::uint64_t waits = 0;  ///< Admitted requests that had to wait.
  double totalWaitMs = 0;
  double maxWaitMs = 0;
  std::uint64_t timedOut = 0;
  std::uint64_t aborted = 0;
  std::uint64_t rejected = 0;
};

/// How the statistics count a request that leaves the queue. Failed ones are not counted.
enum class Fate : std::uint8_t { Admitted, AdmittedAfterWait, TimedOut, Aborted, Rejected, Failed };

/// Every method but wakeWaiting() needs the queue's mutex.
class Clients {
 public:
  /// Asks a client to collect soon. It runs on any thread, maybe with the pool locked.
  using Wake = std::function<void()>;
  struct Open {
    Submission submission;
    Clock::time_point since = Clock::now();
    bool waited = false;
  };

  void join(OwnerId client, Wake wake);
  /// Drops its requests too.
  void leave(OwnerId client) noexcept;
  void wakeWaiting() noexcept;
  /// The client whose thread this is, and which collects before it waits again.
  void setCaller(OwnerId client) { caller_ = client; }

  /// It must have its ticket.
  void add(Submission submission);
  [[nodiscard]] Open* find(Ticket ticket);
  [[nodiscard]] const std::map<Ticket, Open>& open() const { return open_; }
  /// Without an outcome.
  void remove(Ticket ticket, Fate fate) noexcept;
  /// A grant is never lost, since room for its outcome was made as the request came.
  void end(Ticket ticket, Fate fate, Outcome outcome) noexcept;
  void tell(OwnerId client, Outcome outcome);

  std::vector<Outcome> collect(OwnerId client);
  /// Takes the request's budget, if that grant is all that the client has to collect.
  BudgetId collectAlone(OwnerId client, Ticket ticket);
  void notePeak() { stats_.peakDepth = std::max<std::uint64_t>(stats_.peakDepth, open_.size()); }
  [[nodiscard]] QueueStats stats() const;

 private:
  struct Client {
    Wake wake;
    std::atomic<std::size_t> waiting{0};
    std::vector<Outcome> outcomes;

    void makeRoomForOutcome();
  };

  /// Taken after the pool's lock. Changing `clients_` takes it too.
  std::mutex wakeMutex_;
  std::map<OwnerId, Client> clients_;
  std::map<Ticket, Open> open_;
  OwnerId caller_ = kNoOwner;
  QueueStats stats_;
};

}  // namespace vrampool
