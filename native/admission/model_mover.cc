#include "admission/model_mover.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "transfer/background.h"

namespace vrampool {
namespace {

using Kind = ModelEvent::Kind;

double millisecondsOf(const QueuedModel& model) {
  return std::chrono::duration<double, std::milli>(Clock::now() - model.moveBegan).count();
}

void count(ModelCounts::Tally& tally, const QueuedModel& model) {
  tally.count++;
  tally.totalMs += millisecondsOf(model);
}

bool isStorageError(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.code() == ErrorCode::Storage;
  } catch (const std::exception&) {
    return false;
  }
}

/// For a step whose failure loses nothing, and that a later call would report.
template <class Step>
void ifPossible(const Step& step) noexcept {
  try {
    step();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

void ModelMover::awaitMoves(std::unique_lock<std::mutex>& lock) {
  jobEnded_.wait(lock, [this] { return jobs_ == 0; });
}

ModelId ModelMover::define(OwnerId owner, const ModelDefinition& definition) {
  const ModelId id =
      models_.define(definition.name, definition.limit, definition.pinned, definition.copyOf);
  try {
    const bool asleep = models_.outlookOf(id).asleep;
    QueuedModel& model = all_[id];
    model.id = id;
    model.owner = owner;
    model.canUnload = definition.canUnload;
    model.counts.pinned = definition.pinned;
    model.asleep = asleep;
  } catch (...) {
    models_.setState(id, ModelState::Closed);
    models_.forget(id);
    throw;
  }
  return id;
}

QueuedModel& ModelMover::at(ModelId id) {
  const auto found = all_.find(id);
  if (found != all_.end() && !found->second.closed) return found->second;
  throw Error(ErrorCode::Closed, "The model is closed.");
}

void ModelMover::begin(QueuedModel& model, Move move) {
  model.move = move;
  model.moveBegan = Clock::now();
  publishState(model);
}

void ModelMover::end(QueuedModel& model) noexcept {
  pool_.releaseBudget(std::exchange(model.budget, kNoBudget));
  model.move = Move::None;
  publishState(model);
}

void ModelMover::publishState(const QueuedModel& model) noexcept {
  const ModelState loaded = model.asleep ? ModelState::Asleep : ModelState::Awake;
  const ModelState other = model.move == Move::Loading ? ModelState::Loading : ModelState::Unloaded;
  models_.setState(model.id, model.closed ? ModelState::Closed : model.loaded ? loaded : other);
}

void ModelMover::tell(QueuedModel& model, Kind kind, const std::exception_ptr& error) {
  if (model.closed) return;
  Outcome outcome;
  outcome.event = {kind, model.id, millisecondsOf(model)};
  outcome.budget = kind == Kind::Load ? model.budget : kNoBudget;
  outcome.error = error;
  roster_.tell(model.owner, std::move(outcome));
}

void ModelMover::giveTurn(QueuedModel& model) const {
  const Clock::time_point now = Clock::now();
  model.servesUpTo = roster_.lastTicket();
  model.servesUntil = now + (now - model.moveBegan);
}

void ModelMover::inBackground(QueuedModel& model, Move move, std::function<void()> work,
                              Done done) {
  runInBackground([this, &model, work = std::move(work), done = std::move(done)] {
    std::unique_lock lock(mutex_);  // The caller has more to do first.
    lock.unlock();
    std::exception_ptr failure;
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    ifPossible([this] { models_.releaseSurplus(); });
    lock.lock();
    const bool cleared = std::exchange(model.move, Move::None) == Move::Clearing;
    ifPossible([&] { model.asleep = models_.outlookOf(model.id).asleep; });
    const BudgetId budget = std::exchange(model.budget, kNoBudget);
    publishState(model);
    const bool closed = model.closed;
    if (!closed || cleared) ifPossible([&] { done(model, failure); });
    if (closed && !cleared) close(model);
    pool_.releaseBudget(budget);
    serve_();
    jobs_--;
    jobEnded_.notify_all();
  });
  jobs_++;
  begin(model, move);
}

void ModelMover::bringIn(QueuedModel& model, Size bytes) {
  const BudgetKind kind = model.asleep ? BudgetKind::Wake : BudgetKind::Load;
  model.budget = pool_.tryOpenBudget({bytes, kNoTag, kNoOwner, kNoBudget, kind, model.id});
  try {
    if (model.asleep) return wake(model);
    begin(model, Move::Loading);
    tell(model, Kind::Load);
  } catch (...) {
    end(model);
    throw;
  }
}

void ModelMover::wake(QueuedModel& model) {
  const auto work = [this, id = model.id, budget = model.budget] { models_.wake(id, budget); };
  inBackground(model, Move::Waking, work, [this](QueuedModel& model, const auto& failure) {
    if (failure) model.coming = {failure, roster_.lastTicket()};
    if (model.asleep && !failure && !model.leases.empty()) model.letdowns++;
    if (model.asleep || !model.loaded) return;
    count(model.counts.wakes, model);
    giveTurn(model);
    tell(model, Kind::Woke);
  });
}

void ModelMover::sendOut(QueuedModel& model) {
  if (!models_.outlookOf(model.id).canSleep) {
    const Error error(ErrorCode::Config,
                      "The model " + quote(models_.name(model.id)) +
                          " cannot sleep: that needs the pages layout, and addresses of its own.");
    return cannotSleep(model, std::make_exception_ptr(error), true);
  }
  const auto work = [this, id = model.id] { models_.sleep(id); };
  inBackground(model, Move::Sleeping, work, [this](QueuedModel& model, const auto& failure) {
    if (failure) return cannotSleep(model, failure, isStorageError(failure));
    count(model.counts.sleeps, model);
    tell(model, Kind::Slept);
  });
  models_.announceSleep(model.id);
}

void ModelMover::cannotSleep(QueuedModel& model, const std::exception_ptr& error, bool noRoom) {
  const bool losesNothing =
      model.loaded && model.canUnload && !models_.outlookOf(model.id).hasState;
  if (noRoom && losesNothing) return unload(model, error);
  model.leaving = {error, roster_.lastTicket()};
  if (model.errands.empty()) tell(model, Kind::StayedAwake, error);
}

void ModelMover::unload(QueuedModel& model, const std::exception_ptr& whyNotAsleep) {
  tell(model, Kind::Unload, whyNotAsleep);
  begin(model, Move::Unloading);
}

void ModelMover::endLoad(QueuedModel& model, bool loaded) {
  if (model.move != Move::Loading) return;
  // One that ran out of room that it still had needs more than its buffers add up to.
  const BudgetFigures load = pool_.budgetFigures(model.budget);
  const Size next = model.bytesToLoad() + (load.outbid ? 0 : pool_.config().pageSize);
  model.neededToLoad = loaded || load.asked == 0 ? 0 : std::max(load.asked, next);
  model.loaded = loaded;
  if (loaded) {
    model.loadedBytes = models_.outlookOf(model.id).heldBytes;
    count(model.counts.loads, model);
    giveTurn(model);
  }
  end(model);
  if (!loaded) clear(model);
}

void ModelMover::endUnload(QueuedModel& model) {
  if (model.move != Move::Unloading) return;
  model.loaded = false;
  end(model);
  clear(model);
}

void ModelMover::clear(QueuedModel& model) {
  const auto work = [this, id = model.id] { models_.clear(id); };
  inBackground(model, Move::Clearing, work,
               [this, last = model.closed](QueuedModel& model, const auto&) {
                 if (!last) return model.closed ? close(model) : void();
                 models_.forget(model.id);
                 all_.erase(ModelId{model.id});
               });
}

void ModelMover::close(QueuedModel& model) noexcept {
  model.closed = true;
  if (model.move == Move::Loading || model.move == Move::Unloading) end(model);
  publishState(model);
  if (model.move == Move::None) ifPossible([&] { clear(model); });
}

}  // namespace vrampool
