// Plays callers, driver, pool and group around the real scheduler. It is a plain value, and all
// that can happen next is on its agenda. The checker tries every order, and the simulator one.
#pragma once

#include <ostream>

#include "scheduler/facts.h"
#include "scheduler/step.h"

namespace vrampool::proof {

struct Task {
  enum class Type : std::uint8_t {
    // The subject is a job.
    Submit,
    Allocate,
    End,
    Expire,
    Cancel,
    // It is a ticket.
    Try,
    Retry,
    // It is a model.
    Move,
    // It is the timer's own.
    Timer,
    // There is none.
    Trim,
    Publish,
    Wake,
    Silence,
    // It is a fault.
    Fault,
    Recover,
  };

  Type type;
  scheduler::TimerKind timer = scheduler::TimerKind::Poll;
  int member = 0;
  std::uint64_t subject = 0;

  /// Progress must not depend on these.
  [[nodiscard]] bool isOptional() const { return type == Type::Cancel || type >= Type::Fault; }
  bool operator<(const Task& other) const {
    return std::tie(type, timer, member, subject) <
           std::tie(other.type, other.timer, other.member, other.subject);
  }
};

/// A request that a scheduler has not answered yet.
struct Pending {
  int job = kNone;  ///< None for a miss or a repayment.
  /// The reasons that there have been to refuse it. Rows are only as fresh as the request.
  unsigned excuses = 0;
  bool trying = false;
  Bytes budget = 0;
  bool tally = false;
};

struct Member {
  scheduler::State state;
  scheduler::Row published;
  std::set<int> toAsk{};  ///< Once the row is published.
  Bytes trimTo = 0;
  bool silent = false;
};

/// What a run has cost, and what it has reached. It is no part of the state.
struct Tally {
  std::uint64_t served = 0;
  std::uint64_t refused = 0;
  std::uint64_t steps = 0;
  std::uint64_t asks = 0;
  double stepSeconds = 0;
};

/// Who belongs to whom in a scenario, and how it is run.
struct Setup {
  explicit Setup(Scenario scenario);

  Scenario scenario;
  std::vector<std::vector<int>> within;
  std::vector<std::vector<int>> after;
  std::ostream* log = nullptr;
  bool judges = true;  ///< Off only to measure, since the oracle is slow with many waiters.
  Tally tally;
};

class World {
 public:
  explicit World(Setup& setup);

  [[nodiscard]] const Facts& facts() const { return facts_; }
  /// Each task, with the time at which it is due.
  [[nodiscard]] const std::map<Task, Time>& agenda() const { return agenda_; }
  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] bool canRun(const Task& task) const;
  /// Throws a Violation if a rule is broken.
  void run(Task task);
  /// Why something waits that should not, if nothing more were to happen. Otherwise it is empty.
  [[nodiscard]] std::string hang() const;
  /// Equal for worlds that differ only in their time and in the numbers of tickets and epochs.
  [[nodiscard]] std::uint64_t key() const;

 private:
  // The agenda and the faults, in world.cc.
  void post(Task::Type type, int member, std::uint64_t subject, Time delay);
  void unpost(Task::Type type, int member, std::uint64_t subject);
  void dispatch(const Task& task);
  void inject(int fault);
  void recover(int fault);
  void kill(int member);
  void noteExcuses();
  void judge(const scheduler::Action& failure, const Pending& pending);

  // The driver and the group, in driver.cc.
  void tell(scheduler::Event event);
  Ticket submit(scheduler::Request request, int job);
  void drive();
  void feed(scheduler::Event event);
  void carryOut(const scheduler::Action& action);
  void publish();
  void ask(int member);
  [[nodiscard]] bool peerContends() const;
  void checkCauses() const;

  // The pool, in pool.cc.
  [[nodiscard]] scheduler::Snapshot snapshot() const;
  [[nodiscard]] Bytes heldByOthers() const;
  [[nodiscard]] Bytes growthFor(Bytes weights, Bytes loose) const;
  bool makeRoom(Bytes weights, Bytes loose);
  bool trim(Bytes keep);
  bool charge(int job, Bytes bytes);
  void discharge(int job);

  // The mover and the models' owners, in mover.cc.
  void beginMove(const scheduler::Action& action);
  void endMove(EvictableId id);
  void endEviction(EvictableId id);
  void endRestore(EvictableId id);
  bool loadPart(EvictableId id);
  void endLoad(EvictableId id, Bytes need);
  void beginRound();
  void offer(EvictableId id, bool changed);

  // The callers, in callers.cc.
  void request(int job);
  void beginGrant(const scheduler::Action& action);
  void tryGrant(Ticket ticket);
  bool takeTensors(int job);
  void start(int job);
  void allocate(int job);
  void proceed(int job);
  void miss(Miss miss);
  void retry(Ticket ticket);
  void refuse(const scheduler::Action& action);
  void forget(Ticket ticket);
  void release(int job, bool succeeded);
  void answerCaller(int job);
  void finish(int job);

  Pool& pool() { return facts_.pools[self_]; }
  [[nodiscard]] const Pool& pool() const { return facts_.pools[self_]; }
  scheduler::State& state() { return members_[self_].state; }
  [[nodiscard]] const Scenario& scenario() const { return setup_->scenario; }

  Setup* setup_;
  Facts facts_;
  std::vector<Member> members_;
  std::map<Ticket, Pending> pending_;
  scheduler::Counters<std::uint64_t> counters_{};
  std::map<Task, Time> agenda_;
  Time now_ = 0;

  // These have a meaning only while a task runs.
  int self_ = 0;
  std::vector<scheduler::Event> inbox_;
  bool looks_ = false;
};

}  // namespace vrampool::proof
