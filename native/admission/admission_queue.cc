#include "admission/admission_queue.h"

#include "admission/refusals.h"

namespace vrampool {

AdmissionQueue::AdmissionQueue(Pool& pool)
    : pool_(pool),
      roster_([this](const Waiter& waiter) { dispatcher_.remove(waiter); }),
      mover_(pool, mutex_, roster_, [this] { dispatcher_.serveInBackground(); }),
      dispatcher_(pool, mutex_, roster_, mover_),
      shrinker_(pool) {
  pool_.addListener(this);
}

AdmissionQueue::~AdmissionQueue() {
  std::unique_lock lock(mutex_);
  // Either may start the other as it ends.
  do {
    dispatcher_.awaitSlowTry(lock, kNoOwner);
    mover_.awaitMoves(lock);
  } while (dispatcher_.slowTry());
  pool_.removeListener(this);
}

void AdmissionQueue::join(OwnerId client, Roster::Wake wake) {
  const std::lock_guard lock(mutex_);
  roster_.join(client, std::move(wake));
}

void AdmissionQueue::leave(OwnerId client) noexcept {
  std::unique_lock lock(mutex_);
  roster_.leave(client);
  for (auto& [id, model] : mover_.all()) {
    if (model.owner == client && !model.closed) mover_.close(model);
  }
  onRoom();
  // Nothing may be granted in the owner's name once it has been released.
  dispatcher_.awaitSlowTry(lock, client);
}

Ticket AdmissionQueue::submit(OwnerId client, Demand demand) {
  const bool ofPool = demand.provider == kNoProvider;
  if (ofPool && !demand.isErrand()) pool_.requireCouldFit(demand.asRequest(client));
  const bool inWork = ofPool && demand.within != kNoBudget;
  const BudgetFigures work =
      inWork ? pool_.budgetFigures(demand.within) : BudgetFigures{0, 0, demand.within};

  const std::lock_guard lock(mutex_);
  Waiter& waiter = roster_.add(client, std::move(demand), work);
  const Ticket ticket = waiter.place.ticket;
  dispatcher_.add(waiter, client);
  roster_.notePeak();
  return ticket;
}

void AdmissionQueue::expire(OwnerId client, Ticket ticket) {
  const std::lock_guard lock(mutex_);
  if (Waiter* waiter = roster_.find(ticket)) dispatcher_.expire(*waiter, client);
}

bool AdmissionQueue::withdraw(OwnerId client, Ticket ticket, Fate fate) {
  const std::lock_guard lock(mutex_);
  const Waiter* waiter = roster_.find(ticket);
  if (waiter == nullptr || waiter->client != client) return false;
  roster_.remove(*waiter, fate);
  return true;
}

std::vector<Outcome> AdmissionQueue::collect(OwnerId client) {
  const std::lock_guard lock(mutex_);
  dispatcher_.serve(client);
  std::vector<Outcome> outcomes = roster_.collect(client);
  // Another thread may have made the grant, but this one will run the work.
  for (const Outcome& outcome : outcomes) {
    if (outcome.budget != kNoBudget) pool_.claimBudget(outcome.budget);
  }
  return outcomes;
}

BudgetId AdmissionQueue::collectAlone(OwnerId client, Ticket ticket) {
  const std::lock_guard lock(mutex_);
  const BudgetId budget = roster_.collectAlone(client, ticket);
  pool_.claimBudget(budget);
  return budget;
}

std::vector<Place> AdmissionQueue::fronts(ProviderId provider) const {
  const std::lock_guard lock(mutex_);
  std::vector<Place> places;
  // The pool's figures are about to change, and the try's end wakes the clients.
  if (dispatcher_.slowTry() && provider == kNoProvider) return places;
  for (const Ticket ticket : roster_.lines.fronts(provider)) {
    const Waiter& waiter = roster_.at(ticket);
    const bool inHand = mover_.any() && waiter.need && waiter.prospect < Prospect::Hopeless;
    if (waiter.place.errand || inHand) continue;
    places.emplace_back(waiter.place).bytes = waiter.need.value_or(waiter.place.bytes);
  }
  return places;
}

std::optional<Clock::duration> AdmissionQueue::patience() const {
  const std::lock_guard lock(mutex_);
  const std::optional<Clock::time_point> deadline = dispatcher_.deadline();
  return deadline ? std::optional(*deadline - Clock::now()) : std::nullopt;
}

ModelId AdmissionQueue::defineModel(OwnerId client, const ModelDefinition& definition) {
  const std::lock_guard lock(mutex_);
  return mover_.define(client, definition);
}

BudgetId AdmissionQueue::holdModel(OwnerId client, ModelId id, BudgetId within) {
  const std::lock_guard lock(mutex_);
  const QueuedModel& model = mover_.at(id);
  if (model.asleep || model.move == QueuedModel::Move::Sleeping) return kNoBudget;
  return pool_.tryOpenBudget({0, kNoTag, client, within, BudgetKind::Lease, id});
}

void AdmissionQueue::endLoad(ModelId model, bool loaded) {
  const std::lock_guard lock(mutex_);
  onRoom();
  mover_.endLoad(mover_.at(model), loaded);
}

void AdmissionQueue::endUnload(ModelId model) {
  const std::lock_guard lock(mutex_);
  onRoom();
  mover_.endUnload(mover_.at(model));
}

void AdmissionQueue::closeModel(ModelId model) {
  const std::lock_guard lock(mutex_);
  mover_.close(mover_.at(model));
}

std::map<ModelId, ModelCounts> AdmissionQueue::modelCounts() {
  const std::lock_guard lock(mutex_);
  std::map<ModelId, ModelCounts> counts;
  for (const auto& [id, model] : mover_.all()) counts.emplace(id, model.counts);
  return counts;
}

Size AdmissionQueue::idleModelBytes() {
  const std::lock_guard lock(mutex_);
  return mover_.any() ? dispatcher_.turns().idleBytes() : 0;
}

void AdmissionQueue::setPoolLimit(Size bytes) {
  pool_.setLimit(bytes);
  shrinker_.shrink();
}

void AdmissionQueue::releaseBudget(BudgetId budget, ModelId leased) {
  if (budget == kNoBudget) return;
  const std::lock_guard lock(mutex_);
  pool_.releaseBudget(budget);
  dispatcher_.turns().noteUse(leased);
  for (const Ticket ticket : roster_.lines.nestedIn(budget))
    dispatcher_.unnest(*roster_.find(ticket));
}

void AdmissionQueue::closeStream(StreamId stream) {
  const Error closed(ErrorCode::Closed, "The stream was closed during the wait.");
  {
    const std::lock_guard lock(mutex_);
    for (const Ticket ticket : roster_.onStream(stream)) {
      Waiter* waiter = roster_.find(ticket);
      if (waiter == nullptr) continue;
      roster_.end(*waiter, Fate::Failed, failureOf(std::make_exception_ptr(closed)), kNoOwner);
    }
    onRoom();
  }
  pool_.closeStream(stream);
}

bool AdmissionQueue::contended() {
  const std::lock_guard lock(mutex_);
  const Others* others = dispatcher_.turns().others();
  return roster_.stats().depth > 0 || (others != nullptr && others->anyWaits());
}

void AdmissionQueue::shareWith(std::shared_ptr<Others> others) {
  const std::lock_guard lock(mutex_);
  dispatcher_.turns().shareWith(std::move(others));
}

void AdmissionQueue::serve(bool news) {
  const std::lock_guard lock(mutex_);
  if (news) return dispatcher_.serveInBackground();
  dispatcher_.serve(kNoOwner);
}

Offer AdmissionQueue::offer(bool evict) {
  const std::lock_guard lock(mutex_);
  return dispatcher_.turns().offer(evict);
}

void AdmissionQueue::setLimit(std::size_t waiters) {
  const std::lock_guard lock(mutex_);
  roster_.setLimit(waiters);
}

QueueStats AdmissionQueue::stats() const {
  const std::lock_guard lock(mutex_);
  return roster_.stats();
}

}  // namespace vrampool
