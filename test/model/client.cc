#include "model/client.h"

#include <algorithm>
#include <sstream>
#include <thread>
#include <utility>

namespace vrampool::test {
namespace {

constexpr std::size_t kMaxWaits = 4;
constexpr std::size_t kMaxStateBuffers = 3;
constexpr std::chrono::seconds kHang{30};

template <class Buffers>
Size allocatedIn(const Buffers& buffers) {
  Size bytes = 0;
  for (const auto& buffer : buffers) bytes += roundUp(buffer.bytes, kAlignment);
  return bytes;
}

Submission submissionOf(Kind kind, ModelId model = kNoModel, TagId tag = kNoTag) {
  return {{kind, 0, model, tag}};
}

}  // namespace

Client::Client(Pool& pool, AdmissionQueue& queue, OwnerId owner, Choose choose, Size modelBytes,
               bool nests)
    : pool_(pool),
      queue_(queue),
      owner_(owner),
      choose_(std::move(choose)),
      modelBytes_(modelBytes),
      nests_(nests),
      name_("client " + std::to_string(owner)),
      tag_(pool.tag(name_)),
      stream_(pool.createStream(owner)),
      handle_(pool.streamHandle(stream_)) {
  if (choose_(2) == 0) standin::hold(handle_);
  queue.join(owner, [this] {
    const std::lock_guard lock(mutex_);
    news_ = true;
    woken_.notify_one();
  });
}

Client::~Client() {
  queue_.leave(owner_);
  pool_.releaseOwner(owner_);
}

void Client::step() {
  collect();
  const std::uint64_t roll = choose_(100);
  if (roll < 4) {
    giveUp();
  } else if (roll < 5) {
    const Size limit = pool_.config().limit;
    queue_.setPoolLimit(limit - choose_(2) * choose_(limit / 3));
    submit(submissionOf(Kind::Room), nullptr);
  } else if (roll < 6) {
    pool_.trim();
  } else if (roll < 50 && waits_.size() < kMaxWaits) {
    ask();
  } else if (!endAJob() && !waits_.empty()) {
    awaitNews();
  }
}

void Client::submit(const Submission& asked, Tenant* tenant, bool closes) {
  const scheduler::Request& request = asked.request;
  const bool circular = request.isCommand() && request.parent != 0 && jobs_.back().tenant == tenant;
  waits_.emplace(queue_.submit(owner_, asked),
                 Wait{asked, tenant, closes, request.impatient, circular});
  collect();
}

bool Client::mayNest() const {
  const auto runs = [](const Job& job) { return job.asked.request.parent != 0; };
  const auto waits = [](const auto& wait) { return wait.second.asked.request.parent != 0; };
  return nests_ && !jobs_.empty() && jobs_.back().kind == Job::Kind::Work &&
         std::none_of(jobs_.begin(), jobs_.end(), runs) &&
         std::none_of(waits_.begin(), waits_.end(), waits);
}

void Client::ask() {
  Tenant& tenant = tenants_.at(choose_(tenants_.size()));
  if (tenant.closing) return;
  if (tenant.id == kNoModel) define(tenant);
  const std::uint64_t roll = choose_(40);
  if (roll == 0) return close(tenant);

  Submission asked = submissionOf(Kind::Lease, tenant.id, tag_);
  scheduler::Request& request = asked.request;
  if (mayNest() && choose_(2) == 0) {
    asked.within = jobs_.back().budget;
    request.parent = jobs_.back().ticket;
  }
  if (roll < 5) {
    request.kind = roll < 2 ? Kind::Unload : Kind::Sleep;
    return submit(asked, &tenant);
  }
  // State that can neither sleep nor be unloaded could keep others waiting for ever.
  request.resident = roll < 8 && pool_.config().layout == Layout::Pages;
  if (roll >= 20) asked.sizes = {1 + choose_(modelBytes_ / 2)};
  if (roll < 20) request.sizing = scheduler::Sizing::Learned;
  request.priority = static_cast<std::int32_t>(choose_(8) / 7);
  request.impatient = choose_(20) == 0;
  request.timed = request.impatient || choose_(2) == 0;
  if (roll < 35) return submit(asked, &tenant);
  request.kind = Kind::Budget;
  request.evictable = kNoModel;
  submit(asked, nullptr);
}

void Client::define(Tenant& tenant) {
  tenant.sizes.assign(1 + choose_(5), 0);
  const Size most = (choose_(6) == 0 ? kMiB : modelBytes_) / tenant.sizes.size();
  for (Size& bytes : tenant.sizes) bytes = most - choose_(most / 2);
  const std::string name = name_ + "/" + std::to_string(&tenant - tenants_.data());
  tenant.id =
      queue_.defineModel(name, choose_(2) * 5 * modelBytes_ / 2, {owner_, false, false, true});
}

void Client::close(Tenant& tenant) {
  tenant.closing = true;
  withdrawAll(tenant);
  submit(submissionOf(Kind::Unload, tenant.id), &tenant, true);
}

void Client::withdrawAll(const Tenant& tenant) {
  for (auto next = waits_.begin(); next != waits_.end();) {
    const bool gone = next->second.tenant == &tenant && queue_.withdraw(owner_, next->first);
    next = gone ? waits_.erase(next) : std::next(next);
  }
}

void Client::giveUp() {
  if (waits_.empty()) return;
  const auto wait = std::next(waits_.begin(), static_cast<std::ptrdiff_t>(choose_(waits_.size())));
  if (!wait->second.asked.request.wantsMemory()) return;
  reached_.givenUp++;
  if (wait->second.asked.request.timed) {
    wait->second.mayTimeOut = true;
    queue_.expire(owner_, wait->first);
  } else if (queue_.withdraw(owner_, wait->first)) {
    waits_.erase(wait);
  }
  collect();
}

void Client::collect() {
  for (const Outcome& outcome : queue_.collect(owner_)) {
    if (outcome.notice.type == Notice::Type::None) {
      onOutcome(outcome);
    } else {
      onNotice(outcome);
    }
  }
}

void Client::awaitNews() {
  std::unique_lock lock(mutex_);
  const bool woken = woken_.wait_for(lock, kHang, [this] { return news_; });
  news_ = false;
  lock.unlock();
  if (!woken) throw std::logic_error("A client waits for ever. " + describeWaits());
}

std::string Client::describeWaits() const {
  std::ostringstream text;
  for (const auto& [ticket, wait] : waits_) {
    const scheduler::Request& request = wait.asked.request;
    text << "\nticket " << ticket << ": kind " << static_cast<int>(request.kind) << ", model "
         << request.evictable << ", " << wait.asked.totalBytes() << " bytes, in " << request.parent;
  }
  text << "\n" << pool_.explainShortage({pool_.limit()}).what();
  return text.str();
}

void Client::onNotice(const Outcome& outcome) {
  const Notice::Type kind = outcome.notice.type;
  if (kind == Notice::Type::StayedAwake) std::rethrow_exception(outcome.error);
  if (kind == Notice::Type::Woke) reached_.wakes++;
  if (kind != Notice::Type::Load && kind != Notice::Type::Unload) return;
  auto* const tenant = std::find_if(tenants_.begin(), tenants_.end(),
                                    [&](const Tenant& one) { return one.id == outcome.notice.id; });
  expect(tenant != tenants_.end(), "only a model's own client is asked to load or unload it");
  const auto own = [&](const Job& job) { return job.tenant == tenant; };
  expect(std::none_of(jobs_.begin(), jobs_.end(), own), "a leased model never moves");
  expect(tenant->loaded == (kind == Notice::Type::Unload), "loads and unloads alternate");
  jobs_.push_back({tenant->loaded ? Job::Kind::Unload : Job::Kind::Load, tenant, outcome.budget});
}

void Client::onOutcome(const Outcome& outcome) {
  auto node = waits_.extract(outcome.ticket);
  expect(!node.empty(), "a request ends once, and not after it was withdrawn");
  const auto& [asked, tenant, closes, mayTimeOut, circular] = node.mapped();
  expect(!outcome.timedOut || mayTimeOut, "only a request with a timeout times out");
  try {
    if (outcome.error && !outcome.timedOut) std::rethrow_exception(outcome.error);
  } catch (const Error& error) {
    if (!circular || error.code() != ErrorCode::InvalidArgument) throw;
  }
  if (closes) {
    expect(!outcome.error && !tenant->loaded, "an unload unloads");
    withdrawAll(*tenant);
    queue_.close(std::exchange(*tenant, {}).id);
  }
  if (outcome.budget == kNoBudget) return;
  Job& job =
      jobs_.emplace_back(Job{Job::Kind::Work, tenant, outcome.budget, outcome.ticket, asked});
  if (tenant != nullptr) {
    expect(tenant->loaded, "a lease has its model");
    check(tenant->residents);
    reached_.leases++;
  }
  if (choose_(2) == 0) run(job);
}

bool Client::waitsWithin(const Job& job) const {
  return job.budget != kNoBudget &&
         std::any_of(waits_.begin(), waits_.end(),
                     [&](const auto& wait) { return wait.second.asked.within == job.budget; });
}

// Work awaits what it has asked for, as a rule.
bool Client::endAJob() {
  std::vector<std::list<Job>::iterator> ready;
  for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
    if (!waitsWithin(*job) || choose_(10) == 0) ready.push_back(job);
  }
  if (ready.empty()) return false;
  const auto job = ready[choose_(ready.size())];
  Tenant* tenant = job->tenant;
  if (job->kind == Job::Kind::Work) {
    if (job->buffers.empty()) run(*job);
    check(job->buffers);
    free(job->buffers);
    queue_.release(job->ticket, job->budget, tenant != nullptr);
  } else if (job->kind == Job::Kind::Load) {
    const auto fits = [&](Size bytes) { return add(tenant->residents, bytes, job->budget); };
    tenant->loaded = std::all_of(tenant->sizes.begin(), tenant->sizes.end(), fits);
    if (!tenant->loaded) free(tenant->residents);
    queue_.endLoad(owner_, tenant->id, tenant->loaded);
  } else {
    free(tenant->residents);
    tenant->loaded = false;
    reached_.unloads++;
    queue_.endUnload(owner_, tenant->id);
  }
  jobs_.erase(job);
  collect();
  return true;
}

// Nested work allocates nothing, since it could outgrow the budget that it shares.
void Client::run(Job& job) {
  const Submission& asked = job.asked;
  if (asked.within != kNoBudget) return;
  if (asked.request.resident) {
    Buffers& residents = job.tenant->residents;
    if (residents.size() >= job.tenant->sizes.size() + kMaxStateBuffers) return;
    add(residents, 1 + choose_(modelBytes_ / 16), job.budget);
    return;
  }
  const bool sized = !asked.sizes.empty();
  for (Size left = sized ? asked.totalBytes() : 1 + choose_(modelBytes_ / 4); left > 0;) {
    const Size bytes = choose_(2) == 0 ? left : 1 + choose_(left);
    expect(add(job.buffers, bytes, job.budget) || !sized, "a request inside its budget succeeds");
    left = excess(left, roundUp(bytes, kAlignment));
  }
}

bool Client::add(Buffers& buffers, Size bytes, BudgetId budget) {
  try {
    const auto value = static_cast<std::uint8_t>(choose_(256));
    buffers.push_back({pool_.alloc({bytes, stream_, tag_, owner_, budget}), bytes, value});
    standin::launchWrite(handle_, buffers.back().allocation.address, bytes, value);
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

void Client::check(const Buffers& buffers) const {
  for (const Buffer& buffer : buffers) {
    pool_.requireAwake(buffer.allocation.handle);
    standin::launchCheck(handle_, buffer.allocation.address, buffer.bytes, buffer.value);
  }
}

void Client::free(Buffers& buffers) {
  for (const Buffer& buffer : std::exchange(buffers, {})) pool_.free(buffer.allocation.handle);
}

void Client::audit() {
  const Stats stats = pool_.stats();
  Size onDevice = 0;
  for (const Job& job : jobs_) onDevice += allocatedIn(job.buffers);
  for (const Tenant& tenant : tenants_) {
    if (tenant.id == kNoModel) continue;
    const auto model = std::find_if(stats.models.begin(), stats.models.end(),
                                    [&](const ModelStats& one) { return one.id == tenant.id; });
    expect(model != stats.models.end(), "an open model is listed");
    Size running = 0;
    bool leased = false;
    for (const Job& job : jobs_) {
      if (job.tenant != &tenant || job.kind != Job::Kind::Work) continue;
      running += allocatedIn(job.buffers);
      leased = true;
    }
    expect(model->residentBytes + model->savedBytes == allocatedIn(tenant.residents) &&
               model->runningBytes == running,
           "a model's bytes are exact");
    expect(
        tenant.loaded == (model->state == ModelState::Awake || model->state == ModelState::Asleep),
        "a model is awake or asleep while it is loaded");
    expect(!leased || (model->state == ModelState::Awake && model->savedBytes == 0),
           "a leased model is awake");
    onDevice += model->residentBytes;
  }
  const auto tag = std::find_if(stats.tags.begin(), stats.tags.end(),
                                [&](const TagStats& one) { return one.name == name_; });
  expect(onDevice == (tag != stats.tags.end() ? tag->allocatedBytes : 0), "its tag is exact");
  expect(stats.peakReservedBytes <= pool_.config().limit, "the pool stays within its limit");
  pool_.validate();
}

void Client::settle() {
  for (collect(); !waits_.empty() || !jobs_.empty(); collect()) {
    if (!endAJob()) awaitNews();
  }
}

void Client::finish() {
  for (Tenant& tenant : tenants_) {
    if (tenant.id != kNoModel && !tenant.closing) close(tenant);
  }
  settle();
}

std::string leftovers(Pool& pool, AdmissionQueue& queue) {
  // Models are cleared in the background.
  for (const auto end = Clock::now() + kHang; !queue.modelCounts().empty();) {
    if (Clock::now() > end) return "a model";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pool.synchronize();
  pool.trim();
  pool.trim();
  pool.validate();
  const Stats stats = pool.stats();
  std::string found;
  for (const auto& [count, what] : {std::pair{stats.liveBuffers, "buffers"},
                                    {stats.budgetBytes, "bytes of budgets"},
                                    {stats.deferredBytes, "deferred bytes"},
                                    {stats.models.size(), "models"},
                                    {queue.stats().depth, "waiters"},
                                    {queue.stats().waitingBytes, "waiting bytes"}}) {
    if (count > 0) found += std::to_string(count) + " " + what + "; ";
  }
  return found;
}

}  // namespace vrampool::test
