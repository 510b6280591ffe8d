// The part of a world that moves, loads and unloads models.
#include <algorithm>
#include <utility>

#include "scheduler/describe.h"
#include "scheduler/oracle.h"
#include "scheduler/world.h"

namespace vrampool::proof {
namespace {

using scheduler::Action;
using scheduler::Failed;

constexpr Time kTimePerPage = 500;
constexpr Time kUnloadTime = 20 * kMs;

Move moveOf(Action::Type type) {
  return type == Action::Type::Evict     ? Move::Evict
         : type == Action::Type::Restore ? Move::Restore
         : type == Action::Type::Load    ? Move::Load
         : type == Action::Type::Unload  ? Move::Unload
                                         : Move::Clear;
}

}  // namespace

void World::beginMove(const Action& action) {
  const ModelSpec& spec = scenario().model(action.id);
  Model& model = facts_.model(action.id);
  const auto require = [&](bool holds, const char* rule) {
    if (!holds) throw Violation(rule + (": " + describe(action)));
  };
  require(model.move == Move::None, "a model makes two moves at once");
  require(spec.store || model.leases == 0, "a leased model moves");
  model.move = moveOf(action.type);
  require(spec.store || model.move == Move::Clear || model.loaded == (model.move != Move::Load),
          "a move does not suit its model's phase");
  Bytes moves = spec.size - model.present;
  if (model.move == Move::Evict || model.move == Move::Unload) {
    const bool commanded = std::any_of(facts_.waiting.begin(), facts_.waiting.end(), [&](int job) {
      return facts_.spec(job).request.isCommand() &&
             facts_.spec(job).request.evictable == action.id;
    });
    require(commanded || !spec.pinned, "a pinned model leaves");
    require(commanded || model.trips < 2, "a model leaves twice between two grants");
    require(model.move == Move::Evict ? spec.movable : commanded || spec.canUnload,
            "a model cannot leave so");
    model.trips = 1;
    model.release = action.release;
    moves = model.bytes =
        model.move == Move::Evict ? std::min(wholePages(action.bytes), model.present) : 0;
    require(commanded || spec.store || members_.size() > 1 || moves <= kPage ||
                moves <= Oracle(facts_).largestLack(),
            "more leaves than is lacking");
  } else if (model.move == Move::Restore) {
    moves = model.bytes = std::min(moves, action.bytes / kPage * kPage);
  } else if (model.move == Move::Load) {
    if (!makeRoom(0, action.bytes)) return endLoad(action.id, action.bytes);
    pool().budgets += model.bytes = action.bytes;
  }
  const Time copies = std::max<Bytes>(moves / kPage, 1) * kTimePerPage;
  post(Task::Type::Move, self_, action.id, model.move == Move::Unload ? kUnloadTime : copies);
}

void World::endMove(EvictableId id) {
  Model& model = facts_.model(id);
  if (model.move == Move::Evict) return endEviction(id);
  if (model.move == Move::Restore) return endRestore(id);
  if (model.move == Move::Load) {
    const Bytes left = scenario().model(id).size - model.present;
    if (!loadPart(id)) miss({self_, kNone, id, std::min(left, 2 * kPage) - model.bytes});
    return;
  }
  if (std::exchange(model.move, Move::None) == Move::Clear) {
    pool().weights -= std::exchange(model.present, 0);
  }
  model.loaded = false;
  tell(scheduler::Done{id});
}

void World::endEviction(EvictableId id) {
  const ModelSpec& spec = scenario().model(id);
  Model& model = facts_.model(id);
  const Bytes bytes = std::min(std::exchange(model.bytes, 0), model.present);
  model.move = Move::None;
  const bool release = std::exchange(model.release, false);
  if (spec.failsToSave && !std::exchange(model.saveFailed, true)) {
    return tell(Failed{id, Failed::Why::NoRoom});
  }
  model.present -= bytes;
  (spec.store ? pool().buffers : pool().weights) -= bytes;
  if (release) trim(pool().held - bytes);
  if (spec.store) offer(id, true);
  tell(scheduler::Done{id});
}

// A restore takes its pages last, which leaves the others the most time to take them first.
void World::endRestore(EvictableId id) {
  Model& model = facts_.model(id);
  if (makeRoom(model.bytes, 0)) {
    const Bytes bytes = std::exchange(model.bytes, 0);
    pool().weights += bytes;
    model.present += bytes;
    model.move = Move::None;
    if (model.present < scenario().model(id).size) return tell(Failed{id, Failed::Why::NoRoom});
    model.trips += model.trips == 1 ? 1 : 0;
    return tell(scheduler::Done{id, static_cast<double>(bytes * kTimePerPage) / (kPage * kMs)});
  }
  for (const auto& [other, known] : state().evictables) {
    if (facts_.model(other).move == Move::Evict && !scenario().model(other).store) {
      return post(Task::Type::Move, self_, id, kTimePerPage);
    }
  }
  model.move = Move::None;
  model.bytes = 0;
  tell(Failed{id, Failed::Why::NoRoom});
}

// A load allocates two pages at a time, first from what was kept for it.
bool World::loadPart(EvictableId id) {
  Model& model = facts_.model(id);
  const Bytes size = scenario().model(id).size;
  const Bytes part = std::min(size - model.present, 2 * kPage);
  const Bytes drawn = std::min(part, model.bytes);
  if (!makeRoom(part, -drawn)) return false;
  model.bytes -= drawn;
  pool().budgets -= drawn;
  model.present += part;
  pool().weights += part;
  if (model.present == size) {
    endLoad(id, 0);
  } else {
    post(Task::Type::Move, self_, id, kTimePerPage);
  }
  return true;
}

/// It has failed if it has a `need`.
void World::endLoad(EvictableId id, Bytes need) {
  Model& model = facts_.model(id);
  pool().budgets -= std::exchange(model.bytes, 0);
  model.move = Move::None;
  model.loaded = need == 0;
  if (need > 0) return tell(Failed{id, Failed::Why::NoRoom, need});
  // A load holds up nobody, so it may have to undo what others did meanwhile.
  const int trips = model.trips;
  beginRound();
  model.trips = trips > 0 ? 2 : 0;
  tell(scheduler::Done{id, 0, model.present});
}

void World::beginRound() {
  for (Model& model : facts_.models) model.trips = 0;
}

void World::offer(EvictableId id, bool changed) {
  tell(scheduler::Offer{id, facts_.model(id).present, scenario().model(id).priority, changed});
}

}  // namespace vrampool::proof
