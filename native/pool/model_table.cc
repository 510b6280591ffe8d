#include "pool/model_table.h"

#include <algorithm>
#include <array>

#include "pool/models.h"

namespace vrampool {

const char* modelStateName(ModelState state) {
  constexpr std::array kNames{"unloaded", "loading", "awake", "asleep", "closed"};
  return kNames.at(static_cast<std::size_t>(state));
}

ModelId ModelTable::define(const std::string& name, const std::string& copyOf, TagId label,
                           Size limit) {
  const auto hasName = [&](const Model& model) { return !model.closed() && model.name() == name; };
  if (std::any_of(begin(), end(), hasName)) {
    throw Error(ErrorCode::InvalidArgument,
                "The pool already has a model named " + quote(name) +
                    ". Close that one, or choose another name: all threads share the names.");
  }
  const auto vacant = std::find_if(begin(), end(), [&](const Model& model) {
    return model.forgotten() && ledger_.modelTotals(model.id()).buffers == 0 &&
           quota_.modelShare(model.id()).holds == 0;
  });
  const auto id = static_cast<ModelId>(vacant != end() ? vacant->id() : models_.size());
  if (id > kMaxModels) {
    throw Error(ErrorCode::InvalidArgument, "A pool has at most " + std::to_string(kMaxModels) +
                                                " models. Close those that are no longer needed.");
  }
  // Whatever can throw comes before the entry is added, so a failure leaves none behind.
  ledger_.prepareModel(id);
  quota_.setModelLimit(id, limit);
  std::pair names(name, copyOf);
  if (id == models_.size()) models_.emplace_back(id);
  models_[id].define(std::move(names.first), std::move(names.second), label);
  noteChange();
  return id;
}

void ModelTable::setState(ModelId id, ModelState state) noexcept {
  const auto isGone = [](ModelState one) {
    return one == ModelState::Unloaded || one == ModelState::Closed;
  };
  Model& model = models_[id];
  const bool unloads = isGone(state) && !isGone(model.state());
  model.setState(state);
  if (unloads) return announceMove(model, TraceOp::Unload, ledger_.modelTotals(id).resident());
  noteChange();
}

void ModelTable::noteChange() const noexcept {
  if (Allotment* group = store_.group()) group->noteChange();
}

void ModelTable::announceMove(const Model& model, TraceOp op, Size bytes) const noexcept {
  noteChange();
  notifier_.record(op, bytes, model.label());
}

bool ModelTable::beginEviction(ModelId id) noexcept {
  if (models_[id].inUse()) return false;
  models_[id].fallAsleep();
  evictions_++;
  return true;
}

void ModelTable::endEviction(ModelId id) noexcept {
  evictions_--;
  if (!models_[id].detached()) models_[id].wake();
}

const std::string& ModelTable::shownName(ModelId id) const {
  const Model& model = at(id);
  const auto isRival = [&](const Model& other) {
    return &other != &model && !other.closed() &&
           (other.name() == model.copyOf() || other.copyOf() == model.copyOf());
  };
  const bool lone = !model.copyOf().empty() && std::none_of(begin(), end(), isRival);
  return lone ? model.copyOf() : model.name();
}

std::vector<ModelStats> ModelTable::stats() const {
  std::vector<ModelStats> stats;
  for (const Model& model : *this) {
    if (model.closed()) continue;
    const Ledger::ModelTotals& totals = ledger_.modelTotals(model.id());
    const Quota::Share share = quota_.modelShare(model.id());
    const Size saved = model.residency().savedBytes();
    stats.push_back({model.id(), shownName(model.id()), model.state(), totals.resident() - saved,
                     totals.running, saved, share.limit, share.leases});
  }
  return stats;
}

}  // namespace vrampool
