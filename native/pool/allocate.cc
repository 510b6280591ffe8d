#include "pool/allocate.h"

#include <deque>
#include <map>
#include <utility>

#include "base/format.h"
#include "pool/budgets.h"
#include "pool/debug.h"
#include "pool/figures.h"
#include "pool/search.h"

namespace vrampool {
namespace {

Owner ownerOf(const Request& request, const Budget* budget) {
  if (budget == nullptr) return {request.tag};
  const bool named = request.tag != kNoTag && !request.tagIsDefault;
  const bool inherits = !named && budget->tag != kNoTag && request.budget != kThreadsBudget;
  return {inherits ? budget->tag : request.tag, budget->model, budget->payer};
}

// Addresses that go unused, since another thread was first or a step failed, go back unlocked.
void tryToAddArena(Visit& visit, Model& model) {
  std::optional<AddressRange> range;
  const auto dropRange = [&] { visit.goOutside([&](Device& /*device*/) { range.reset(); }); };
  const Size page = visit->store.smallestPage();
  try {
    visit.goOutside([&, limit = visit->quota.limit()](Device& device) {
      try {
        range.emplace(device, limit, page);
      } catch (const Error&) {
        device.requireHealthy();
      }
    });
    if (range && !model.arena) visit->addArena(model, std::move(*range));
  } catch (...) {
    dropRange();
    throw;
  }
  dropRange();
}

// A model gets an arena once it fills a page, if the device has addresses for one.
Arena& arenaFor(Visit& visit, const Budget* budget, Size size) {
  if (budget == nullptr || budget->role == Role::Running) return visit->arena;
  Model& model = visit->models[budget->model];
  const Size resident = visit->ledger.modelTotals(budget->model).resident();
  const Size page = visit->store.smallestPage();
  if (model.pageBytes() == 0 && resident + size < page) return visit->arena;
  if (!model.arena && !visit->store.segments()) tryToAddArena(visit, model);
  return model.arena ? *model.arena : visit->arena;
}

std::optional<Capture> captureOf(const Visit& visit, const Request& request,
                                 const std::optional<StreamHandle>* foreign) {
  if (foreign != nullptr) return visit->graphs.captureOn(foreign->value_or(0));
  const Stream& stream = visit->streams.open(request.stream);
  if (!visit->graphs.suspects(stream) && !visit.pool().config.debug) return std::nullopt;
  const std::optional<Capture> capture = visit->graphs.captureOn(stream.handle);
  if (capture && capture->graph == kUndeclaredGraphs && stream.kind == StreamKind::Owned) {
    refuseUndeclaredCapture();
  }
  return capture;
}

/// Memory for one request, which goes back unless it is committed. Until then no figure, meter or
/// trace counts it.
class Pledge {
 public:
  Pledge(Visit& visit, const Request& request, const std::optional<StreamHandle>* foreign)
      : visit_(visit),
        request_(request),
        foreign_(foreign),
        budget_(visit.pool(), visit->quota.findBudget(request.budget, size())),
        owner_(ownerOf(request, budget_.get())),
        capture_(captureOf(visit, request, foreign)) {
    // A caller that cannot be refused may be capturing, on a stream that it does not name.
    if (capture_ || request.mayOverdraw) visit.allowance().mayFence = false;
  }
  Pledge(const Pledge&) = delete;
  Pledge& operator=(const Pledge&) = delete;
  ~Pledge() { giveBack(); }

  [[nodiscard]] Size size() const { return roundRequest(request_.bytes); }
  [[nodiscard]] const Owner& owner() const { return owner_; }
  [[nodiscard]] bool admitted() const {
    return size() == 0 || visit_.overdraws() || visit_->quota.admits(size(), owner_);
  }

  /// False if there is none to be had. It may let go of the lock. `group` is the size of all that
  /// are committed together.
  bool findMemory(Size group = 0) {
    if (block_ != nullptr) return true;
    if (request_.source != Source::Heap) return admitted() && countExternal();
    if (size() > 0 && admitted())
      arena_ = &arenaFor(visit_, budget_.get(), std::max(size(), group));
    // Room for guard bytes, which gives way if it does not fit.
    if (!(checksGuards(visit_.pool()) && search(kGuardBytes)) && !search(0)) return false;
    if (capture_) visit_->graphs.add(block_, *capture_, true);
    return true;
  }

  /// A capture's freed buffers still count as allocated, so it may have one again whatever the
  /// quota.
  Allocation reuseInCapture() {
    if (!capture_) return {};
    const Budget* budget = budget_.get();
    const Graphs::Kind kind{size(), owner_.tag, budget != nullptr ? budget->payer->id : kNoBudget,
                            owner_.model, budget != nullptr ? budget->role : Role::Running};
    Block* block = visit_->graphs.reuse(*capture_, kind);
    if (block == nullptr) return {};
    visit_->ledger.remove(block->use);
    block->use.requested = request_.bytes;
    block->use.holder = request_.holder;
    visit_->ledger.add(block->use);
    return {{block->index, block->generation}, block->address};
  }

  Allocation commit() {
    Block* block = std::exchange(block_, nullptr);
    PoolState& pool = visit_.pool();
    pool.describe(block, request_, owner_.tag);
    if (Budget* budget = budget_.get()) {
      Plots::notePeaks(visit_->records.at(block->use.span));
      block->use.budget = budget->payer->id;
      block->use.model = budget->model;
      block->use.role = budget->role;
      visit_->quota.draw(*budget->payer, owner_.tag, size());
      visit_->ledger.countForModel(block->use, 1);
      if (block->source == Source::Scratch) visit_->models[budget->model].scratchBytes += size();
    }
    const bool drawn = owner_.payer != nullptr && owner_.payer->kind != BudgetKind::Measure;
    return pool.commit(block, drawn ? owner_.payer->id : kNoBudget);
  }

  [[noreturn]] void refuse(Size deviceFree) {
    PoolState& pool = visit_.pool();
    giveBack();
    if (Recorder* recorder = pool.observers.recorder) {
      recorder->onRefused(request_.bytes, home_, owner_.tag);
    }
    Shortage shortage = shortageOf(pool, request_.bytes, owner_, deviceFree, mappingRefused_);
    if (budget_.get() != nullptr && shortage.tagLimitBytes + shortage.modelLimitBytes == 0) {
      noteWanted(*pool.parts, *budget_.get(), size());
      if (const Budget& budget = *budget_.get(); budget.kind == BudgetKind::Lease) {
        shortage.note = "It is beyond its lease's budget of " + formatSize(budget.payer->size) +
                        ", so no other model had made room for it. See use()'s size and retry.";
      }
    }
    vrampool::refuse(pool, shortage);
  }

 private:
  bool search(Size padding) {
    if (span_ != nullptr) visit_->plots.unplace(std::exchange(span_, nullptr));
    Search search(visit_, *arena_);
    const bool found = search.run([&](Miss& miss) -> Answer {
      Stream& home = foreign_ != nullptr ? visit_.foreignStream(*foreign_, capture_.has_value())
                                         : visit_->streams.open(request_.stream);
      home_ = home.index;
      if (home.identity) home.call = request_.call;
      if (request_.call == kNoCall) home.onlyInCalls = false;
      if (capture_) miss.capturing = true;
      miss.size = admitted() ? roundRequest(request_.bytes + padding) : 0;
      if (!admitted()) return {};
      miss.stream = home_ == kUnknownIndex ? &visit_->streams[kIdleIndex] : &home;
      miss.handle = foreign_ != nullptr ? foreign_->value_or(0) : home.handle;

      Answer answer = size() == 0 ? emptyBlock() : drawFromPlot(miss);
      if (!answer) answer = search.ask();
      if (answer.block != nullptr) keep(answer.block, home);
      return answer;
    });
    mappingRefused_ = search.miss().mappingRefused();
    return found;
  }

  // The library cannot use a plot's memory, so that goes back to make the room.
  bool countExternal() {
    if (Plot* plot = budget_.get() != nullptr ? budget_.get()->plot : nullptr) {
      if (span_ == nullptr) span_ = visit_->plots.place(*plot, std::max(size(), kAlignment));
      while (Block* span = Plots::withMemory(span_)) visit_->plots.dissolve(*span->use.plot);
    }
    if (!visit_.overdraws() && !makeRoomForExternal(visit_, size())) return false;
    keep(emptyBlock(), visit_->streams[kDefaultIndex]);
    block_->source = request_.source;
    visit_->store.countExternal(size());
    restoreReserve(visit_);
    return true;
  }

  Block* emptyBlock() {
    arena_->heap.prepare(1);
    Block* block = arena_->heap.records().take();
    block->address = block->size = 0;
    block->source = Source::Nowhere;
    return block;
  }

  // Work that outgrows its plot gives that up, and competes for memory like any other. Where a
  // span is not safe to use without a fence, other memory is tried first.
  Answer drawFromPlot(Miss& miss) {
    Plot* plot = budget_.get() != nullptr ? budget_.get()->plot : nullptr;
    if (plot == nullptr) return {};
    if (span_ == nullptr) span_ = visit_->plots.place(*plot, miss.size);
    while (Block* span = Plots::withMemory(span_)) {
      if (span->end() <= span->use.plot->size) {
        Answer answer = visit_->plots.draw(*span, miss);
        if (answer || !miss.lastResort) return answer;
      }
      visit_->plots.dissolve(*span->use.plot);
    }
    return {};
  }

  void keep(Block* block, Stream& home) {
    arena_->pledge(block_ = block, home);
    block->use.requested = request_.bytes;
    if (span_ != nullptr) block->use.span = std::exchange(span_, nullptr)->index;
    if (block->source == Source::Slab && block->use.slab->stream() != home.index) {
      arena_->deferrals.addUse(block, home);
    }
  }

  void giveBack() noexcept {
    if (visit_.pool().closed) return;
    if (span_ != nullptr) visit_->plots.unplace(std::exchange(span_, nullptr));
    if (block_ == nullptr) return;
    if (capture_) visit_->graphs.forget(block_);
    if (block_->use.span != 0) visit_->plots.letGo(block_);
    arena_->takeBack(std::exchange(block_, nullptr));
  }

  Visit& visit_;
  const Request& request_;
  const std::optional<StreamHandle>* foreign_;
  const BudgetUse budget_;
  const Owner owner_;
  const std::optional<Capture> capture_;
  Arena* arena_ = &visit_->arena;
  StreamIndex home_ = kDefaultIndex;
  bool mappingRefused_ = false;
  Block* span_ = nullptr;
  Block* block_ = nullptr;
};

bool admitsAll(const Parts& parts, const std::deque<Pledge>& pledges, Size total) {
  const Quota& quota = parts.quota;
  std::map<TagId, Size> byTag;
  for (const Pledge& pledge : pledges) {
    const Owner& owner = pledge.owner();
    if (pledge.size() > 0 && !quota.tagAdmits(byTag[owner.tag] += pledge.size(), owner))
      return false;
  }
  const Owner& owner = pledges.front().owner();
  const Size own = owner.payer != nullptr ? owner.payer->undrawn() : 0;
  return total <= own + excess(quota.roomFor(nullptr), parts.leavingBytes()) &&
         quota.modelAdmits(total, owner);
}

}  // namespace

Allocation allocate(Visit& visit, const Request& request, OnShortage onShortage,
                    const std::optional<StreamHandle>* foreign) {
  visit->ledger.requireTag(request.tag);
  Pledge pledge(visit, request, foreign);
  if (const Allocation again = pledge.reuseInCapture()) return again;
  const auto succeeds = [&] { return pledge.findMemory() && pledge.admitted(); };
  if (succeeds()) return pledge.commit();
  if (onShortage == OnShortage::GiveNothing) return {};
  if (request.mayOverdraw) {
    if (visit.awaitSleeps() && succeeds()) return pledge.commit();
    visit.overdraw(pledge.size());
  }
  // An error tells of one instant, so the request is tried again after asking the device.
  const Size deviceFree = visit.deviceFreeBytes();
  if (succeeds()) return pledge.commit();
  pledge.refuse(deviceFree);
}

std::optional<std::vector<Allocation>> allocateAll(Visit& visit,
                                                   const std::vector<Request>& requests) {
  std::vector<Allocation> buffers;
  if (requests.empty()) return buffers;
  buffers.reserve(requests.size());
  std::deque<Pledge> pledges;
  Size total = 0;
  for (const Request& request : requests) {
    visit->ledger.requireTag(request.tag);
    pledges.emplace_back(visit, request, nullptr);
    total = roundRequest(total + pledges.back().size());
  }
  if (!admitsAll(*visit.pool().parts, pledges, total)) return std::nullopt;
  for (Pledge& pledge : pledges) {
    if (!pledge.findMemory(total)) return std::nullopt;
  }
  if (!admitsAll(*visit.pool().parts, pledges, total)) return std::nullopt;
  for (Pledge& pledge : pledges) buffers.push_back(pledge.commit());
  return buffers;
}

}  // namespace vrampool
