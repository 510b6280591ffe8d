#include "scheduler/checker.h"

#include <algorithm>
#include <deque>
#include <sstream>
#include <unordered_map>

#include "scheduler/describe.h"

namespace vrampool::proof {
namespace {

using Index = std::uint32_t;
constexpr Index kUnseen = ~Index{0};

struct Edge {
  Task task;
  Index to;
};

struct Node {
  Index from = 0;  ///< On a shortest path.
  Task by{};
  bool hangs = false;  ///< If nothing more were to happen.
  std::vector<Edge> edges{};
};

// A poll is a step with no news, of which wakes already give plenty. So polls come only when
// nothing is left but callers, timers and faults, which keeps the states of a group few enough.
std::vector<Task> nextTasks(const World& world) {
  std::vector<Task> tasks;
  bool underWay = false;
  for (const auto& [task, due] : world.agenda()) {
    if (!world.canRun(task)) continue;
    tasks.push_back(task);
    underWay = underWay || (task.type >= Task::Type::Try && task.type <= Task::Type::Wake &&
                            task.type != Task::Type::Timer);
  }
  const auto polls = [](const Task& task) {
    return task.type == Task::Type::Timer && task.timer == scheduler::TimerKind::Poll;
  };
  if (underWay) tasks.erase(std::remove_if(tasks.begin(), tasks.end(), polls), tasks.end());
  return tasks;
}

class Checker {
 public:
  explicit Checker(Setup& setup) : setup_(setup) {}

  /// Breadth first, so that traces are short.
  Search explore(std::size_t mostStates) {
    std::deque<World> frontier{World(setup_)};
    std::unordered_map<std::uint64_t, Index> known{{frontier.front().key(), 0}};
    World next = frontier.front();
    nodes_.emplace_back();
    for (Index index = 0; !frontier.empty() && nodes_.size() < mostStates;
         index++, frontier.pop_front()) {
      const World& world = frontier.front();
      nodes_[index].hangs = !world.hang().empty();
      for (const Task& task : nextTasks(world)) {
        next = world;
        try {
          next.run(task);
        } catch (const std::exception& error) {
          report(error.what(), index, {task});
        }
        const auto [found, isNew] = known.emplace(next.key(), nodes_.size());
        nodes_[index].edges.push_back({task, found->second});
        if (!isNew) continue;
        nodes_.push_back({index, task});
        frontier.push_back(next);
      }
    }
    return {nodes_.size(), frontier.empty()};
  }

  /// Tarjan's algorithm. A state that was not explored has no edges, and does not hang.
  void checkComponents() {
    std::vector<Index> order(nodes_.size(), kUnseen);
    std::vector<Index> low(nodes_.size());
    std::vector<Index> open;
    std::vector<std::pair<Index, std::size_t>> path;
    component_.assign(nodes_.size(), kUnseen);
    Index count = 0;
    const auto enter = [&](Index node) {
      order[node] = low[node] = count++;
      open.push_back(node);
      path.emplace_back(node, 0);
    };
    for (enter(0); !path.empty();) {
      const Index node = path.back().first;
      if (const std::size_t edge = path.back().second++; edge < nodes_[node].edges.size()) {
        const Index to = nodes_[node].edges[edge].to;
        if (order[to] == kUnseen) {
          enter(to);
        } else if (component_[to] == kUnseen) {
          low[node] = std::min(low[node], order[to]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty()) low[path.back().first] = std::min(low[path.back().first], low[node]);
      if (low[node] != order[node]) continue;
      const auto first = std::find(open.rbegin(), open.rend(), node).base() - 1;
      const std::vector<Index> members(first, open.end());
      open.erase(first, open.end());
      for (const Index member : members) component_[member] = node;
      checkComponent(members);
    }
  }

 private:
  // A world can stay in a component for ever unless a task is due in all of its states, and always
  // leads out of it. No request ends within one, since none is made twice.
  void checkComponent(const std::vector<Index>& members) {
    const auto hanging =
        std::find_if(members.begin(), members.end(), [&](Index one) { return nodes_[one].hangs; });
    if (hanging == members.end()) return;
    std::map<Task, std::size_t> exits;
    for (const Index member : members) {
      for (const Edge& edge : nodes_[member].edges) {
        if (edge.task.isOptional() || component_[edge.to] == component_[member]) continue;
        if (++exits[edge.task] == members.size()) return;
      }
    }
    report(members.size() == 1 ? "a stuck state" : "a cycle with no grant", *hanging,
           roundFrom(*hanging));
  }

  /// Some of what happens in the component, with its tasks taken in turn.
  [[nodiscard]] std::vector<Task> roundFrom(Index node) const {
    std::vector<Task> tasks;
    std::map<Task, int> uses;
    while (tasks.size() < 12) {
      const Edge* best = nullptr;
      for (const Edge& edge : nodes_[node].edges) {
        if (component_[edge.to] != component_[node]) continue;
        if (best == nullptr || uses[edge.task] < uses[best->task]) best = &edge;
      }
      if (best == nullptr) break;
      uses[best->task]++;
      tasks.push_back(best->task);
      node = best->to;
    }
    return tasks;
  }

  [[noreturn]] void report(const std::string& what, Index node, std::vector<Task> tasks) {
    for (; node != 0; node = nodes_[node].from) tasks.insert(tasks.begin(), nodes_[node].by);
    World world(setup_);
    std::ostringstream trace;
    setup_.log = &trace;
    try {
      for (const Task& task : tasks) world.run(task);
      trace << world.hang() << "\n";
    } catch (const std::exception&) {
      trace << "(ends here)\n";
    }
    setup_.log = nullptr;
    throw Violation("broken in " + setup_.scenario.name + ": " + what + "\n" +
                    describe(setup_.scenario) + "\n" + trace.str());
  }

  Setup& setup_;
  std::vector<Node> nodes_;
  std::vector<Index> component_;
};

}  // namespace

Search check(Setup& setup, std::size_t mostStates) {
  Checker checker(setup);
  const Search search = checker.explore(mostStates);
  checker.checkComponents();
  return search;
}

}  // namespace vrampool::proof
