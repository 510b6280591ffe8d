// Kills or stops the members of a group at random moments, and prints what it saw as JSON.
// Usage: group_storm FILE kill|stop ROUNDS SEED
//
// The members' device counts every page in memory that all of them share. So the sum is checked at
// each growth, and owes nothing to the group's own figures.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "device/simulated_device.h"
#include "native/support/forwarding_device.h"
#include "runtime/admission_queue.h"

namespace vrampool::test {
namespace {

using Counter = std::atomic<std::uint64_t>;
using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr Size kLimit = 128 * kMiB;
constexpr std::size_t kMembers = 4;
constexpr std::chrono::seconds kHung{20};

enum Step : std::uint8_t { kElse, kGrowing, kReleasing };

struct Seat {
  Counter bytes;
  Counter doomed;  ///< Set just before the kill, which frees its memory at an unknown moment.
  Counter step;
  Counter served;
};

struct Board {
  std::array<Seat, kMembers + 1> seats;
  Counter peak;
  Counter refusals;
  Counter leases;
  Counter returns;  ///< Wakes and loads of models.
  Counter longestCallMs;
  Counter go;      ///< The last seat is asking for the whole limit.
  Counter tookAt;  ///< When it had that.
};

void raise(Counter& most, std::uint64_t value) {
  for (std::uint64_t seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
  }
}

std::uint64_t nowUs() { return Clock::now().time_since_epoch() / microseconds(1); }

class CountingDevice : public ForwardingDevice {
 public:
  CountingDevice(Board& board, Seat& seat)
      : ForwardingDevice(openSimulatedDevice(kGiB)), board_(board), seat_(seat) {}

  std::optional<PageHandle> createPage(Size bytes) override {
    return add(bytes), ForwardingDevice::createPage(bytes);
  }
  void releasePage(PageHandle page, Size bytes) noexcept override {
    ForwardingDevice::releasePage(page, bytes), remove(bytes);
  }
  std::optional<Address> allocSegment(Size bytes) override {
    return add(bytes), ForwardingDevice::allocSegment(bytes);
  }
  void freeSegment(Address address, Size bytes) noexcept override {
    ForwardingDevice::freeSegment(address, bytes), remove(bytes);
  }

 private:
  // Driver calls take time, so many signals land inside one.
  void linger(Step step) {
    seat_.step = step;
    std::this_thread::sleep_for(microseconds(10));
    seat_.step = kElse;
  }

  // A sum counts only if no seat changed while it was taken.
  void add(Size bytes) {
    seat_.bytes += bytes;
    const auto read = [&] {
      std::array<Size, kMembers + 1> held{};
      for (std::size_t i = 0; i < held.size(); i++) {
        held[i] = board_.seats[i].bytes;
        if (board_.seats[i].doomed != 0) held[i] = 0;
      }
      return held;
    };
    if (const auto held = read(); held == read()) {
      raise(board_.peak, std::accumulate(held.begin(), held.end(), Size{0}));
    }
    linger(kGrowing);
  }
  void remove(Size bytes) {
    linger(kReleasing);
    seat_.bytes -= bytes;
  }

  Board& board_;
  Seat& seat_;
};

PoolConfig configOf(Layout layout) {
  PoolConfig config;
  config.limit = kLimit;
  config.layout = layout;
  return config;
}

[[noreturn]] void fail(const char* problem) {
  std::fprintf(stderr, "%s\n", problem);
  _exit(1);
}

/// A member with one model. A request that ends in an error ends the process.
class Process {
 public:
  Process(const std::string& file, Board& board, Seat& seat, Layout layout, Size modelBytes)
      : pool(std::make_shared<CountingDevice>(board, seat), configOf(layout)),
        board_(board),
        queue_(pool, std::make_shared<group::Member>(file, "", "storm")),
        model_(queue_.defineModel("model", 0, {kClient, false, false, true})),
        modelBytes_(modelBytes) {
    queue_.join(kClient, [this] {
      const std::lock_guard lock(mutex_);
      news_ = true;
      woken_.notify_one();
    });
  }

  /// Gives nothing after `patience`.
  Allocation acquire(Size bytes, Clock::duration patience) {
    const std::optional<Outcome> outcome = await({{Kind::Buffers}, {bytes}}, patience);
    return outcome ? outcome->buffers.front() : Allocation{};
  }

  bool lease(Size bytes, Clock::duration patience) {
    const std::optional<Outcome> outcome = await({{Kind::Lease, 0, model_}, {bytes}}, patience);
    if (!outcome) return false;
    pool.requireAwake(weights_.handle);
    pool.free(pool.alloc({bytes, kDefaultStream, kNoTag, kClient, outcome->budget}).handle);
    queue_.release(outcome->ticket, outcome->budget);
    board_.leases++;
    return true;
  }

  Pool pool;

 private:
  static constexpr OwnerId kClient = 1;

  // As a server's event loop waits. Nothing but a wake makes it look again.
  std::optional<Outcome> await(const Submission& submission, Clock::duration patience) {
    const Ticket ticket = queue_.submit(kClient, submission);
    for (const auto deadline = Clock::now() + patience;;) {
      std::optional<Outcome> own;
      const std::vector<Outcome> outcomes = queue_.collect(kClient);
      for (const Outcome& outcome : outcomes) {
        if (outcome.notice.type != Notice::Type::None) {
          obey(outcome);
        } else if (own = outcome; outcome.error) {
          std::rethrow_exception(outcome.error);
        }
      }
      if (own) return own;
      if (!outcomes.empty()) continue;
      std::unique_lock lock(mutex_);
      if (woken_.wait_until(lock, deadline, [&] { return std::exchange(news_, false); })) continue;
      lock.unlock();
      if (patience >= kHung) fail("a request hangs");
      if (queue_.withdraw(kClient, ticket)) return std::nullopt;
    }
  }

  void obey(const Outcome& outcome) {
    const Notice::Type type = outcome.notice.type;
    if (type == Notice::Type::Woke || type == Notice::Type::Load) board_.returns++;
    if (type == Notice::Type::Unload) {
      pool.free(std::exchange(weights_, {}).handle);
      queue_.endUnload(kClient, model_);
    }
    if (type != Notice::Type::Load) return;
    try {
      weights_ = pool.alloc({modelBytes_, kDefaultStream, kNoTag, kClient, outcome.budget});
    } catch (const OutOfMemory&) {
      board_.refusals++;  // The load is repeated once it has the room.
    }
    queue_.endLoad(kClient, model_, static_cast<bool>(weights_));
  }

  Board& board_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool news_ = false;
  AdmissionQueue queue_;
  const ModelId model_;
  const Size modelBytes_;
  Allocation weights_;
};

// Together the members want far more than the limit, so they are always growing and yielding.
[[noreturn]] void serve(Process& process, Board& board, Seat& seat, std::mt19937& random,
                        Clock::duration patience) {
  for (;;) {
    const bool small = random() % 4 == 0;
    const Size bytes = 1 + random() % (small ? kMiB : kLimit / 2);
    if (random() % 3 == 0) {
      if (process.lease(1 + bytes / 2, patience)) seat.served++;
      continue;
    }
    const std::uint64_t began = nowUs();
    const bool waits = random() % 2 == 0;
    const Allocation buffer =
        waits ? process.acquire(bytes, patience) : process.pool.tryAlloc({bytes});
    if (!waits) raise(board.longestCallMs, (nowUs() - began) / 1000);
    if (!buffer) {
      board.refusals++;
      continue;
    }
    std::this_thread::sleep_for(microseconds(random() % 500));
    process.pool.free(buffer.handle);
    if (random() % 64 == 0) process.pool.validate();
    seat.served++;
  }
}

class Storm {
 public:
  /// Every request fits alone, so only beside stopped members may one be given up.
  Storm(std::string file, unsigned seed, bool stops)
      : file_(std::move(file)),
        patience_(stops ? Clock::duration(milliseconds(50)) : kHung),
        random_(seed),
        board_(*static_cast<Board*>(mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
    for (std::size_t seat = 0; seat < kMembers; seat++) startServing(seat);
    for (std::size_t seat = 0; seat < kMembers; seat++) awaitProgress(seat);
  }

  void killOne() {
    const std::size_t victim = strike();
    end(victim);
    hits_.at(board_.seats[victim].step)++;
    awaitSurvivors(victim);
    startServing(victim);
    // Some die while they join.
    if (random_() % 4 != 0) awaitProgress(victim);
  }

  void stopOne() {
    const std::size_t victim = strike();
    signal(victim, SIGSTOP);
    hits_.at(board_.seats[victim].step)++;
    // It keeps its share, which may be all that there is.
    if (shareOf(victim) < kLimit) {
      awaitSurvivors(victim);
      awaitSurvivors(victim);
    }
    kill(pids_[victim], SIGCONT);
    awaitProgress(victim);
  }

  /// A waiter needs the whole limit, some of which a stopped member has. Then that one is killed.
  void handOver() {
    board_.go = board_.tookAt = 0;
    start(0, [&](Process& process, std::mt19937& random) {
      process.pool.alloc({1 + random() % kLimit});
      board_.seats[0].served++;
    });
    await([&] { return board_.seats[0].served > 0; });
    signal(0, SIGSTOP);
    start(kMembers, [&](Process& process, std::mt19937& /*random*/) {
      board_.go = 1;
      if (process.acquire(kLimit, kHung)) board_.tookAt = nowUs();
    });
    await([&] { return board_.go != 0; });
    std::this_thread::sleep_for(milliseconds(5 + random_() % 20));
    if (board_.tookAt != 0) fail("a stopped member lost its share");
    end(0);
    const std::uint64_t dropped = nowUs();
    await([&] { return board_.tookAt != 0; });
    handovers_ += (handovers_.empty() ? "" : ",") +
                  std::to_string(static_cast<double>(excess(board_.tookAt, dropped)) / 1000);
    end(kMembers);
  }

  /// A storm that never came up to the limit would prove nothing, so a short one waits for that.
  void endAll() {
    await([&] { return board_.peak >= kLimit && board_.returns > kMembers; });
    for (std::size_t seat = 0; seat < kMembers; seat++) end(seat);
  }

  void print() const {
    std::printf(R"({"limit":%lu,"peak":%lu,"refusals":%lu,"longestCallMs":%lu,"whileGrowing":%d,)"
                R"("whileReleasing":%d,"leases":%lu,"returns":%lu,"handoverMs":[%s]})",
                kLimit, board_.peak.load(), board_.refusals.load(), board_.longestCallMs.load(),
                hits_[kGrowing], hits_[kReleasing], board_.leases.load(), board_.returns.load(),
                handovers_.c_str());
  }

 private:
  using Work = std::function<void(Process&, std::mt19937&)>;

  void start(std::size_t index, const Work& work) {
    Seat& seat = board_.seats[index];
    seat.bytes = seat.step = seat.served = 0;
    seat.doomed = 0;
    std::mt19937 random(random_());
    if ((pids_[index] = fork()) < 0) fail("cannot fork");
    if (pids_[index] > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Process process(file_, board_, seat, random() % 4 == 0 ? Layout::Segments : Layout::Pages,
                    1 + random() % (kLimit / 2));
    work(process, random);
    for (;;) pause();
  }

  void startServing(std::size_t seat) {
    start(seat, [&](Process& process, std::mt19937& random) {
      serve(process, board_, board_.seats[seat], random, patience_);
    });
  }

  [[nodiscard]] Size shareOf(std::size_t seat) const {
    for (const MemberStats& member : group::Member(file_, "", "storm").describe().members) {
      if (member.pid == static_cast<std::uint64_t>(pids_[seat])) return member.reservedBytes;
    }
    fail("a member is missing");
  }

  std::size_t strike() {
    std::this_thread::sleep_for(microseconds(random_() % 3000));
    return random_() % kMembers;
  }

  void signal(std::size_t seat, int number) {
    kill(pids_[seat], number);
    int status = 0;
    waitpid(pids_[seat], &status, WUNTRACED);
    const bool obeyed = number == SIGSTOP ? WIFSTOPPED(status) : WTERMSIG(status) == number;
    if (!obeyed) fail("a member ended by itself");
  }

  void end(std::size_t seat) {
    board_.seats[seat].doomed = 1;
    signal(seat, SIGKILL);
  }

  static void await(const std::function<bool()>& done) {
    for (const auto deadline = Clock::now() + kHung; !done();) {
      if (Clock::now() > deadline) fail("a member hangs");
      std::this_thread::sleep_for(microseconds(200));
    }
  }

  void awaitProgress(std::size_t seat) {
    const Counter& served = board_.seats[seat].served;
    await([&, before = served.load()] { return served > before; });
  }

  void awaitSurvivors(std::size_t victim) {
    std::array<std::uint64_t, kMembers> before{};
    for (std::size_t seat = 0; seat < kMembers; seat++) before[seat] = board_.seats[seat].served;
    for (std::size_t seat = 0; seat < kMembers; seat++) {
      await([&] { return seat == victim || board_.seats[seat].served > before[seat]; });
    }
  }

  const std::string file_;
  const Clock::duration patience_;
  std::mt19937 random_;
  Board& board_;
  std::array<pid_t, kMembers + 1> pids_{};
  std::array<int, 3> hits_{};
  std::string handovers_;
};

}  // namespace
}  // namespace vrampool::test

int main(int count, char** arguments) {
  if (count != 5) return 2;
  const bool kills = std::string(arguments[2]) == "kill";
  const int rounds = std::stoi(arguments[3]);
  vrampool::test::Storm storm(arguments[1], std::stoul(arguments[4]), !kills);
  for (int round = 0; round < rounds; round++) kills ? storm.killOne() : storm.stopOne();
  storm.endAll();
  for (int round = 0; kills && round < rounds / 10; round++) storm.handOver();
  storm.print();
  return 0;
}
