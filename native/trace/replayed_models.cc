#include "trace/replayed_models.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "scheduler/victims.h"

namespace vrampool::trace {

ReplayedModels::ReplayedModels(Pool& pool, std::vector<ReplayedModel> models, bool evicts)
    : pool_(pool), models_(pool), all_(std::move(models)), evicts_(evicts) {
  for (ReplayedModel& model : all_) {
    model.id = models_.define(model.name, model.limit, model.pinned);
  }
  pool_.setReclaimer(this);
}

void ReplayedModels::lease(ReplayedModel& model, Size budget) {
  scheduler::Request request{scheduler::Kind::Lease, 0, model.id};
  counters_.stamp(request, 0);
  model.history.add(request.tick);
  model.holds++;
  if (model.state == ModelState::Awake) return;
  const Size saved = models_.savedBytes(model.id);
  const Size need = static_cast<Size>(models_.footprint(model.id).absent) + roundRequest(budget);
  evict(lackFor(need));
  while (!models_.restore(model.id)) {
    if (evictFor(static_cast<Size>(models_.footprint(model.id).absent))) continue;
    model.holds--;
    throw pool_.explainShortage(
        {need}, "That is the model " + quote(model.name) + " and its lease's budget.");
  }
  if (model.state == ModelState::Asleep) {
    swaps_.wakes++;
    swaps_.movedBytes += saved;
  }
  setState(model, ModelState::Awake);
}

scheduler::Bytes ReplayedModels::lackFor(Size bytes) const {
  scheduler::Snapshot now;
  models_.snapshot(now);
  const auto need = static_cast<scheduler::Bytes>(roundUp(bytes, static_cast<Size>(now.page)));
  return need - (std::min(now.limit, now.obtainable) - now.used);
}

// If the figures promise enough, the refusal shows that it needs a page more.
bool ReplayedModels::evictFor(Size bytes) {
  return !all_.empty() && evict(std::max<scheduler::Bytes>(lackFor(bytes), 1));
}

bool ReplayedModels::evict(scheduler::Bytes lack) {
  if (!evicts_ || lack <= 0) return false;
  std::vector<scheduler::Candidate> idle;
  scheduler::Bytes sum = 0;
  for (std::size_t index = 0; index < all_.size(); index++) {
    const ReplayedModel& model = all_[index];
    const scheduler::Footprint footprint = models_.footprint(model.id);
    if (model.state == ModelState::Unloaded || model.pinned || model.holds > 0 ||
        !footprint.movable)
      continue;
    idle.push_back(
        {footprint.present, model.history.last, model.history.usualGap(), model.priority});
    idle.back().id = static_cast<scheduler::EvictableId>(index);
    sum += footprint.present;
  }
  if (sum < lack) return false;
  for (const auto& victim : chooseVictims(idle, lack, scheduler::Reach::Idle, counters_.ticks)) {
    evict(all_[victim.id], static_cast<Size>(victim.bytes), Destination::Store);
  }
  return true;
}

void ReplayedModels::evict(ReplayedModel& model, Size bytes, Destination to) {
  const Size before = models_.savedBytes(model.id);
  if (!models_.beginEviction(model.id)) return;
  models_.evict(model.id, bytes, to);
  swaps_.movedBytes += models_.savedBytes(model.id) - before;
  setState(model, ModelState::Asleep);
}

void ReplayedModels::sleep(ReplayedModel& model, Size bytes) {
  if (model.state == ModelState::Unloaded || model.holds > 0 ||
      !models_.footprint(model.id).movable)
    return;
  // Pages have free bytes in them too, so one eviction may save less than it gives up.
  do {
    evict(model, excess(bytes, models_.savedBytes(model.id)), Destination::Device);
  } while (models_.savedBytes(model.id) < bytes && models_.footprint(model.id).present > 0);
  models_.releaseSurplus();
}

void ReplayedModels::unload(ReplayedModel& model) {
  if (model.state == ModelState::Unloaded || model.holds > 0) return;
  setState(model, ModelState::Unloaded);
  models_.clear(model.id);
  models_.releaseSurplus();
}

void ReplayedModels::unloadAll() {
  for (ReplayedModel& model : all_) {
    model.holds = 0;
    unload(model);
  }
}

const std::vector<ReplayedModel>& ReplayedModels::all() {
  for (ReplayedModel& model : all_) countRows(model);
  return all_;
}

void ReplayedModels::countRows(ReplayedModel& model) const {
  const std::uint64_t rows = row_ - std::exchange(model.countedUpTo, row_);
  if (model.state == ModelState::Awake) model.awakeRows += rows;
  if (model.state == ModelState::Asleep) model.asleepRows += rows;
}

void ReplayedModels::setState(ReplayedModel& model, ModelState state) {
  countRows(model);
  model.state = state;
  models_.setState(model.id, state == ModelState::Asleep ? ModelState::Awake : state);
}

}  // namespace vrampool::trace
