#include "runtime/mover.h"

#include "base/format.h"

namespace vrampool {
namespace {

using scheduler::Done;
using scheduler::Failed;

bool isStorageError(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.code() == ErrorCode::Storage;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

ModelId Mover::define(const std::string& name, const std::string& copyOf, Size limit,
                      const scheduler::Definition& definition) {
  const ModelId id = models_.define(name, limit, definition.pinned, copyOf);
  try {
    (records_[id] = {definition.owner}).counts.pinned = definition.pinned;
  } catch (...) {
    models_.setState(id, ModelState::Closed);
    models_.forget(id);
    throw;
  }
  return id;
}

void Mover::close(ModelId id) noexcept {
  const auto record = records_.find(id);
  if (record == records_.end()) return;
  pool_.releaseBudget(std::exchange(record->second.load, kNoBudget));
  setState(id, ModelState::Closed);
  record->second.closed = true;
}

void Mover::closeAllOf(OwnerId owner) noexcept {
  for (const auto& [id, record] : records_) {
    if (record.owner == owner) close(id);
  }
}

void Mover::forget(ModelId id) noexcept {
  if (records_.erase(id) > 0) models_.forget(id);
}

void Mover::setState(ModelId id, ModelState state) noexcept {
  if (!records_.find(id)->second.closed) models_.setState(id, state);
}

Mover::Record& Mover::begin(ModelId id) {
  Record& record = records_.at(id);
  record.began = Clock::now();
  return record;
}

void Mover::tell(ModelId id, Notice::Type type, double milliseconds, Outcome outcome) {
  const Record& record = records_.at(id);
  outcome.notice = {type, id, milliseconds};
  if (!record.closed) clients_.tell(record.owner, std::move(outcome));
}

std::optional<Job> Mover::evict(const scheduler::Action& action, bool mayFence) {
  const ModelId id = action.id;
  const bool wasAwake = !models_.footprint(id).asleep;
  const auto run = [this, action, mayFence] {
    const Destination to = action.release ? Destination::Device : Destination::Store;
    models_.evict(action.id, static_cast<Size>(action.bytes), to, mayFence);
    if (action.release) models_.releaseSurplus();
  };
  const auto finish = [this, id, wasAwake](const std::exception_ptr& failure) {
    Record& record = records_.at(id);
    record.error = failure;
    if (failure) {
      report_(Failed{id, isStorageError(failure) ? Failed::Why::NoRoom : Failed::Why::Error});
      return tell(id, Notice::Type::StayedAwake, 0, {0, {}, kNoBudget, failure});
    }
    report_(Done{id});
    record.counts.sleeps.totalMs += record.milliseconds();
    record.counts.sleeps.count += wasAwake ? 1 : 0;
    if (wasAwake) tell(id, Notice::Type::Slept, record.milliseconds());
  };
  Job job{run, finish, [this, id] { models_.cancelEviction(id); }};
  begin(id).restoredMs = 0;
  if (models_.beginEviction(id)) return job;
  report_(Failed{id, Failed::Why::InUse});
  return std::nullopt;
}

Job Mover::restore(const scheduler::Action& action) {
  const ModelId id = action.id;
  begin(id);
  const auto restored = std::make_shared<bool>();
  const auto finish = [this, id, restored](const std::exception_ptr& failure) {
    Record& record = records_.at(id);
    record.error = failure;
    record.restoredMs += record.milliseconds();
    if (!*restored) return report_(Failed{id, failure ? Failed::Why::Error : Failed::Why::NoRoom});
    const double milliseconds = std::exchange(record.restoredMs, 0);
    report_(Done{id, milliseconds});
    record.counts.wakes.count++;
    record.counts.wakes.totalMs += milliseconds;
    tell(id, Notice::Type::Woke, milliseconds);
  };
  const auto atMost = static_cast<Size>(action.bytes);
  return {[this, id, atMost, restored] { *restored = models_.restore(id, atMost); }, finish};
}

// Buffers that outlived the last unload while it slept lie in the arena that the load will use.
std::optional<Job> Mover::load(const scheduler::Action& action) {
  const ModelId id = action.id;
  begin(id).restoredMs = 0;
  const scheduler::Footprint left = models_.footprint(id);
  if (!left.asleep) return beginLoad(action), std::nullopt;
  const auto restored = std::make_shared<bool>();
  const auto finish = [this, action, left, restored](const std::exception_ptr& failure) {
    Record& record = records_.at(action.id);
    record.error = failure;
    if (record.closed) return;
    if (*restored) return beginLoad(action);
    report_(Failed{action.id, failure ? Failed::Why::Error : Failed::Why::NoRoom,
                   failure ? 0 : std::max(left.absent, action.bytes + 1)});
  };
  return Job{[this, id, restored] { *restored = models_.restore(id); }, finish};
}

void Mover::beginLoad(const scheduler::Action& action) {
  const ModelId id = action.id;
  Record& record = records_.at(id);
  try {
    record.load = pool_.tryOpenBudget(
        {static_cast<Size>(action.bytes), kNoTag, kNoOwner, kNoBudget, BudgetKind::Load, id});
    tell(id, Notice::Type::Load, 0, {action.ticket, {}, record.load});
    setState(id, ModelState::Loading);
  } catch (const std::exception&) {
    pool_.releaseBudget(std::exchange(record.load, kNoBudget));
    record.error = std::current_exception();
    report_(Failed{id});
  }
}

void Mover::endLoad(ModelId id, bool loaded) {
  Record& record = records_.at(id);
  if (record.load == kNoBudget) return;
  const Size wanted = pool_.budgetFigures(record.load).wanted;
  pool_.releaseBudget(std::exchange(record.load, kNoBudget));
  setState(id, loaded ? ModelState::Awake : ModelState::Unloaded);
  record.error = nullptr;
  if (!loaded) {
    return report_(Failed{id, wanted > 0 ? Failed::Why::NoRoom : Failed::Why::Error,
                          static_cast<scheduler::Bytes>(wanted)});
  }
  record.counts.loads.count++;
  record.counts.loads.totalMs += record.milliseconds();
  report_(Done{id, record.milliseconds(), models_.footprint(id).present});
}

void Mover::unload(const scheduler::Action& action) {
  begin(action.id);
  tell(action.id, Notice::Type::Unload, 0, {action.ticket, {}, kNoBudget, errorOf(action.id)});
}

void Mover::endUnload(ModelId id) {
  records_.at(id).error = nullptr;
  setState(id, ModelState::Unloaded);
  report_(Done{id});
}

// A failure loses nothing, and the pool's next call reports one that lasts.
Job Mover::clear(ModelId id) {
  const auto run = [this, id] {
    models_.clear(id);
    models_.releaseSurplus();
  };
  return {run, [this, id](const std::exception_ptr& /*failure*/) { report_(Done{id}); }};
}

std::exception_ptr Mover::errorOf(ModelId id) const {
  if (const std::exception_ptr& error = records_.at(id).error) return error;
  if (models_.footprint(id).movable) return nullptr;
  return std::make_exception_ptr(
      Error(ErrorCode::Config,
            "The model " + quote(models_.name(id)) +
                " cannot sleep: that needs the pages layout, and addresses of its own."));
}

std::map<ModelId, ModelCounts> Mover::counts() const {
  std::map<ModelId, ModelCounts> counts;
  for (const auto& [id, record] : records_) counts.emplace(id, record.counts);
  return counts;
}

}  // namespace vrampool
