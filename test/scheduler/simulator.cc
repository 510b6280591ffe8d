#include "scheduler/simulator.h"

#include "scheduler/oracle.h"

namespace vrampool::proof {
namespace {

/// Longer than any timer, fault or job of a world.
constexpr Time kStandstill = 6000 * kMs;
/// A request that could be served starves if so many later ones start first, over so long a time.
constexpr std::uint64_t kMostOvertakes = 600;
constexpr Time kLongestOvertaken = 2500 * kMs;

class StarvationWatch {
 public:
  void check(const World& world, const Tally& tally) {
    const Facts& facts = world.facts();
    const Oracle oracle(facts);
    std::map<Ticket, Since> next;
    for (const int job : facts.waiting) {
      if (!oracle.couldBeServed(job)) continue;
      const Ticket ticket = facts.jobs[job].ticket;
      const Since since = waits_.emplace(ticket, Since{world.now(), tally.served}).first->second;
      if (tally.served - since.served > kMostOvertakes &&
          world.now() - since.time > kLongestOvertaken) {
        throw Violation("job " + std::to_string(job) + " starves");
      }
      next[ticket] = since;
    }
    waits_ = std::move(next);
  }

 private:
  struct Since {
    Time time;
    std::uint64_t served;
  };
  std::map<Ticket, Since> waits_;
};

void runToTheEnd(Setup& setup) {
  World world(setup);
  StarvationWatch watch;
  Time progressed = 0;
  while (world.now() - progressed < kStandstill) {
    const std::pair<const Task, Time>* next = nullptr;
    for (const auto& entry : world.agenda()) {
      if ((next == nullptr || entry.second < next->second) && world.canRun(entry.first))
        next = &entry;
    }
    if (next == nullptr) break;
    const Task task = next->first;
    const std::uint64_t answered = setup.tally.served + setup.tally.refused;
    world.run(task);
    const bool byCaller = task.type <= Task::Type::Cancel || task.isOptional();
    if (!byCaller && answered == setup.tally.served + setup.tally.refused) continue;
    progressed = world.now();
    if (setup.judges && task.type != Task::Type::End) watch.check(world, setup.tally);
  }
  if (const std::string hang = world.hang(); !hang.empty()) throw Violation(hang);
}

}  // namespace

void simulate(Setup& setup) {
  try {
    runToTheEnd(setup);
  } catch (const std::exception& error) {
    throw Violation("broken in " + setup.scenario.name + ": " + error.what());
  }
}

}  // namespace vrampool::proof
