#include "pool/allocate.h"

#include <deque>
#include <map>
#include <utility>

#include "base/format.h"
#include "pool/budgets.h"
#include "pool/guard_bytes.h"
#include "pool/report.h"
#include "pool/search.h"

namespace vrampool {
namespace {

/// How many free pages the buffers of one budget may take outside it.
constexpr Size kSpilledPages = 2;

Account accountOf(const Request& request, const Budget* budget) {
  if (budget == nullptr) return {request.tag};
  const bool named = request.tag != kNoTag && !request.tagIsDefault;
  const bool inherits = !named && budget->tag != kNoTag && request.budget != kThreadsBudget;
  return {inherits ? budget->tag : request.tag, budget->model, budget->payer};
}

// Addresses that go unused, since another thread was first or a step failed, go back unlocked.
void tryToAddArena(LockedPool& locked, Model& model) {
  std::optional<AddressRange> range;
  const auto dropRange = [&] { locked.goOutside([&](Device& /*device*/) { range.reset(); }); };
  const Size page = locked->store.smallestPage();
  try {
    locked.goOutside([&, limit = locked->quota.limit()](Device& device) {
      try {
        range.emplace(device, limit, page);
      } catch (const Error&) {
        device.requireHealthy();
      }
    });
    if (range && !model.arena) locked->addArena(model, std::move(*range));
  } catch (...) {
    dropRange();
    throw;
  }
  dropRange();
}

// Resident buffers lie in their model's arena, if the device has addresses for one.
Arena& arenaFor(LockedPool& locked, const Budget* budget) {
  if (budget == nullptr || budget->role == Role::Running) return locked->arena;
  Model& model = locked->models[budget->model];
  if (!model.arena && !locked->store.segments()) tryToAddArena(locked, model);
  return model.arena ? *model.arena : locked->arena;
}

std::optional<Capture> captureOf(const LockedPool& locked, const Request& request,
                                 const std::optional<StreamHandle>* foreign) {
  if (foreign != nullptr) return locked->graphs.captureOn(foreign->value_or(0));
  const Stream& stream = locked->streams.open(request.stream);
  if (!locked->graphs.suspects(stream) && !locked.pool().config.debug) return std::nullopt;
  const std::optional<Capture> capture = locked->graphs.captureOn(stream.handle);
  if (capture && capture->graph == kUndeclaredGraphs && stream.kind == StreamKind::Owned) {
    refuseUndeclaredCapture();
  }
  return capture;
}

/// Memory for one request, which goes back unless it is committed. Until then no figure, meter or
/// trace counts it.
class PendingAllocation {
 public:
  PendingAllocation(LockedPool& locked, const Request& request,
                    const std::optional<StreamHandle>* foreign)
      : locked_(locked),
        request_(request),
        foreign_(foreign),
        budget_(locked.pool(), locked->quota.findBudget(request.budget, size())),
        account_(accountOf(request, budget_.get())),
        capture_(captureOf(locked, request, foreign)) {
    // A caller that cannot be refused may be capturing, on a stream that it does not name.
    if (capture_ || request.mayOverdraw) locked.allowance().mayFence = false;
    if (Model* model = residentOf()) {
      // Only a call that has outlived its lease can find it so.
      if (model->residency.asleep()) refuseAsleep(*model, request.bytes);
      model->allocating++;
    }
  }
  PendingAllocation(const PendingAllocation&) = delete;
  PendingAllocation& operator=(const PendingAllocation&) = delete;
  ~PendingAllocation() {
    giveBack();
    Model* model = locked_.pool().closed ? nullptr : residentOf();
    if (model != nullptr && --model->allocating == 0 && budget_.get()->released) {
      locked_.pool().observers.announceRoom();
    }
  }

  [[nodiscard]] Size size() const { return roundRequest(request_.bytes); }
  [[nodiscard]] const Account& account() const { return account_; }
  [[nodiscard]] bool admitted() const {
    return size() == 0 || locked_.overdraws() || locked_->quota.admits(size(), account_);
  }

  /// What others would have to give. Nothing if the limit of its own tag or model refuses it.
  [[nodiscard]] std::optional<Shortfall> shortfall(OnShortage onShortage) const {
    const Quota& quota = locked_->quota;
    if (size() > quota.limit() || !quota.tagAdmits(size(), account_) ||
        !quota.modelAdmits(size(), account_)) {
      return std::nullopt;
    }
    const Model* model = residentOf();
    const Arena& arena = model != nullptr && model->arena ? *model->arena : locked_->arena;
    const bool joins = model == nullptr || model->arena;
    const Size bytes = request_.source != Source::Heap ? locked_->store.costOfExternal(size())
                                                       : excess(size(), joins ? arena.slack() : 0);
    // What its budget was promised counts as used, though no memory stands behind it.
    const Size own = account_.payer != nullptr ? account_.payer->undrawn() : 0;
    using For = Shortfall::For;
    return Shortfall{onShortage == OnShortage::Throw ? For::Allocation : For::Try,
                     excess(bytes, own)};
  }

  /// False if there is none to be had. It may let go of the lock.
  bool findMemory() {
    if (block_ != nullptr) return true;
    if (request_.source != Source::Heap) return admitted() && countExternal();
    if (size() > 0 && admitted()) arena_ = &arenaFor(locked_, budget_.get());
    // Room for guard bytes, which gives way if it does not fit.
    if (!(checksGuards(locked_.pool()) && search(kGuardBytes)) && !search(0)) return false;
    if (capture_) locked_->graphs.add(block_, *capture_, true);
    return true;
  }

  /// A capture's freed buffers still count as allocated, so it may have one again whatever the
  /// quota.
  Allocation reuseInCapture() {
    if (!capture_) return {};
    const Budget* budget = budget_.get();
    const Graphs::Kind kind{size(), account_.tag, budget != nullptr ? budget->payer->id : kNoBudget,
                            account_.model, budget != nullptr ? budget->role : Role::Running};
    Block* block = locked_->graphs.reuse(*capture_, kind);
    if (block == nullptr) return {};
    locked_->ledger.remove(block->use);
    block->use.requested = request_.bytes;
    block->use.owner = request_.owner;
    locked_->ledger.add(block->use);
    return {{block->index, block->generation}, block->address};
  }

  Allocation commit() {
    Block* block = std::exchange(block_, nullptr);
    PoolCore& pool = locked_.pool();
    pool.describe(block, request_, account_.tag);
    if (Budget* budget = budget_.get()) {
      Reservations::notePeaks(locked_->records.at(block->use.span));
      block->use.budget = budget->payer->id;
      block->use.model = budget->model;
      block->use.role = budget->role;
      locked_->quota.draw(*budget->payer, account_.tag, size());
      locked_->ledger.countForModel(block->use, 1);
      if (block->source == Source::Scratch) locked_->models[budget->model].scratchBytes += size();
    }
    const bool drawn = account_.payer != nullptr && account_.payer->kind != BudgetKind::Measure &&
                       account_.payer->kind != BudgetKind::Tally;
    return pool.commit(block, drawn ? account_.payer->id : kNoBudget);
  }

  [[noreturn]] void refuse(Size deviceFree) {
    PoolCore& pool = locked_.pool();
    giveBack();
    if (Recorder* recorder = pool.observers.recorder) {
      recorder->onRefused(request_.bytes, home_, account_.tag);
    }
    Shortage shortage = shortageOf(pool, request_.bytes, account_, deviceFree, mappingRefused_);
    if (budget_.get() != nullptr && shortage.tagLimitBytes + shortage.modelLimitBytes == 0) {
      // A resident budget promises bytes and not a block, so it needs more than it had to hand.
      const Size unused =
          excess(locked_->ceiling(), shortage.allocatedBytes + shortage.budgetBytes) +
          account_.payer->undrawn();
      const bool scattered = shortage.segments && shortage.reason == ShortageReason::Fragmentation;
      const bool loads = account_.payer->kind == BudgetKind::Load;
      const Size had = residentOf() == nullptr ? 0
                       : scattered && loads    ? account_.payer->undrawn() + size()
                       : scattered             ? unused
                       : shortage.reason == ShortageReason::Device
                           ? std::min(locked_->store.room(locked_->ceiling(), deviceFree), unused)
                           : shortage.largestAllocatableBytes;
      noteWanted(*pool.parts, *budget_.get(), std::max(size(), had + kAlignment));
    }
    vrampool::refuse(pool, shortage);
  }

 private:
  /// The model that the buffer is to stay with, or null.
  [[nodiscard]] Model* residentOf() const {
    const Budget* budget = budget_.get();
    return budget != nullptr && budget->role != Role::Running ? &locked_->models[budget->model]
                                                              : nullptr;
  }

  bool search(Size padding) {
    if (suballocation_ != nullptr)
      locked_->reservations.unplace(std::exchange(suballocation_, nullptr));
    Search search(locked_, *arena_);
    const bool found = search.run([&](Miss& miss) -> Answer {
      Stream& home = foreign_ != nullptr ? locked_.foreignStream(*foreign_, capture_.has_value())
                                         : locked_->streams.open(request_.stream);
      home_ = home.index;
      if (home.identity) home.call = request_.call;
      if (request_.call == kNoCall) home.onlyInCalls = false;
      if (capture_) miss.capturing = true;
      miss.size = admitted() ? roundRequest(request_.bytes + padding) : 0;
      if (!admitted()) return {};
      miss.stream = home_ == kUnknownIndex ? &locked_->streams[kIdleIndex] : &home;
      miss.handle = foreign_ != nullptr ? foreign_->value_or(0) : home.handle;

      Answer answer = size() == 0 ? emptyBlock() : drawFromReservation(miss);
      if (!answer) answer = search.ask();
      if (answer.block != nullptr) keep(answer.block, home);
      return answer;
    });
    mappingRefused_ = search.miss().mappingRefused();
    return found;
  }

  // The library cannot use a reservation's memory, so that goes back to make the room.
  bool countExternal() {
    if (Reservation* reservation =
            budget_.get() != nullptr ? budget_.get()->reservation : nullptr) {
      if (suballocation_ == nullptr)
        suballocation_ = locked_->reservations.place(*reservation, std::max(size(), kAlignment));
      while (Block* span = Reservations::withMemory(suballocation_))
        locked_->reservations.dissolve(*span->use.reservation);
    }
    if (!locked_.overdraws() && !makeRoomForExternal(locked_, size())) return false;
    keep(emptyBlock(), locked_->streams[kDefaultIndex]);
    block_->source = request_.source;
    locked_->store.countExternal(size());
    restoreReserve(locked_);
    return true;
  }

  Block* emptyBlock() {
    arena_->heap.prepare(1);
    Block* block = arena_->heap.records().take();
    block->address = block->size = 0;
    block->source = Source::Nowhere;
    return block;
  }

  // Work that outgrows its reservation gives that up, and competes for memory like any other. Where
  // a span is not safe to use without a fence, other memory is tried first.
  Answer drawFromReservation(Miss& miss) {
    Reservation* reservation = budget_.get() != nullptr ? budget_.get()->reservation : nullptr;
    if (reservation == nullptr) return {};
    if (suballocation_ == nullptr)
      suballocation_ = locked_->reservations.place(*reservation, miss.size);
    while (Block* span = Reservations::withMemory(suballocation_)) {
      if (span->end() <= span->use.reservation->size) {
        if (Block* beside = takeBeside(*span->use.reservation, miss)) return beside;
        Answer answer = locked_->reservations.draw(*span, miss);
        if (answer || !miss.lastResort) return answer;
      }
      locked_->reservations.dissolve(*span->use.reservation);
    }
    return {};
  }

  // A buffer that outlived its budget would keep a page in the middle of the freed block. So one
  // that may do so lies among the pool's other buffers, if that costs the neighbours next to
  // nothing.
  Block* takeBeside(Reservation& reservation, Miss& miss) {
    const Size page = locked_->store.largestPage();
    const Size allowed = excess(kSpilledPages * page, reservation.spilled);
    if (request_.scoped || request_.call != kNoCall || miss.size > allowed + page) return nullptr;
    const Size before = arena_->heap.wholeBytes();
    Block* block = arena_->hit(*miss.stream, miss.size);
    const Size cost = excess(before, arena_->heap.wholeBytes());
    if (block == nullptr || cost <= allowed) return reservation.spilled += cost, block;
    arena_->pledge(block, *miss.stream);
    arena_->takeBack(block);
    return nullptr;
  }

  void keep(Block* block, Stream& home) {
    arena_->pledge(block_ = block, home);
    block->use.requested = request_.bytes;
    if (suballocation_ != nullptr) block->use.span = std::exchange(suballocation_, nullptr)->index;
    if (block->source == Source::Slab && block->use.slab->stream() != home.index) {
      arena_->deferrals.addUse(block, home);
    }
  }

  void giveBack() noexcept {
    if (locked_.pool().closed) return;
    if (suballocation_ != nullptr)
      locked_->reservations.unplace(std::exchange(suballocation_, nullptr));
    if (block_ == nullptr) return;
    if (capture_) locked_->graphs.forget(block_);
    if (block_->use.span != 0) locked_->reservations.letGo(block_);
    arena_->takeBack(std::exchange(block_, nullptr));
  }

  LockedPool& locked_;
  const Request& request_;
  const std::optional<StreamHandle>* foreign_;
  const BudgetUse budget_;
  const Account account_;
  const std::optional<Capture> capture_;
  Arena* arena_ = &locked_->arena;
  StreamIndex home_ = kDefaultIndex;
  bool mappingRefused_ = false;
  Block* suballocation_ = nullptr;
  Block* block_ = nullptr;
};

bool admitsAll(const Parts& parts, const std::deque<PendingAllocation>& pendings, Size total) {
  const Quota& quota = parts.quota;
  std::map<TagId, Size> byTag;
  for (const PendingAllocation& pending : pendings) {
    const Account& account = pending.account();
    if (pending.size() > 0 && !quota.tagAdmits(byTag[account.tag] += pending.size(), account))
      return false;
  }
  const Account& account = pendings.front().account();
  return total <= quota.roomFor(account.payer) && quota.modelAdmits(total, account);
}

}  // namespace

Allocation allocate(LockedPool& locked, const Request& request, OnShortage onShortage,
                    const std::optional<StreamHandle>* foreign) {
  locked->ledger.requireTag(request.tag);
  PendingAllocation pending(locked, request, foreign);
  if (const Allocation again = pending.reuseInCapture()) return again;
  const auto succeeds = [&] { return pending.findMemory() && pending.admitted(); };
  const auto makesRoom = [&] {
    const std::optional<Shortfall> shortfall = pending.shortfall(onShortage);
    return shortfall && locked.reclaim(*shortfall);
  };
  do {
    if (succeeds()) return pending.commit();
  } while (makesRoom());
  if (onShortage == OnShortage::GiveNothing) return {};
  if (request.mayOverdraw) locked.overdraw(pending.size());
  // An error tells of one instant, so the request is tried again after asking the device.
  const Size deviceFree = locked.deviceFreeBytes();
  if (succeeds()) return pending.commit();
  pending.refuse(deviceFree);
}

std::optional<std::vector<Allocation>> allocateAll(LockedPool& locked,
                                                   const std::vector<Request>& requests) {
  std::vector<Allocation> buffers;
  if (requests.empty()) return buffers;
  buffers.reserve(requests.size());
  std::deque<PendingAllocation> pendings;
  Size total = 0;
  for (const Request& request : requests) {
    locked->ledger.requireTag(request.tag);
    pendings.emplace_back(locked, request, nullptr);
    total = roundRequest(total + pendings.back().size());
  }
  if (!admitsAll(*locked.pool().parts, pendings, total)) return std::nullopt;
  for (PendingAllocation& pending : pendings) {
    if (!pending.findMemory()) return std::nullopt;
  }
  if (!admitsAll(*locked.pool().parts, pendings, total)) return std::nullopt;
  for (PendingAllocation& pending : pendings) buffers.push_back(pending.commit());
  return buffers;
}

}  // namespace vrampool
