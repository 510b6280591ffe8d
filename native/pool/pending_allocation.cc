#include "pool/pending_allocation.h"

#include <utility>

#include "pool/buffers.h"
#include "pool/search.h"
#include "pool/stream_registry.h"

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

}  // namespace

PendingAllocation::PendingAllocation(LockedPool& locked, const Request& request,
                                     const ForeignStream* foreign)
    : locked_(locked),
      request_(request),
      foreign_(foreign),
      size_(roundRequest(request.bytes)),
      budget_(locked->quota.findBudget(request.budget, size_)),
      reservation_(budget_ != nullptr ? budget_->reservation : nullptr),
      residentOf_(budget_ != nullptr && budget_->resident() ? &locked->models[budget_->model]
                                                            : nullptr),
      budgetUse_(locked, budget_),
      account_(accountOf(request, budget_)),
      capture_(findCapture()),
      arena_(&locked->arenas.shared()) {
  // A caller that cannot be refused may be capturing, on a stream that it does not name.
  if (capture_ || request.mayOverdraw) locked.allowance().mayFence = false;
  if (residentOf_ == nullptr) return;
  // Only a call that has outlived its lease can find the model asleep.
  residentOf_->requireAwake(request.bytes);
  residentOf_->beginAllocation();
}

PendingAllocation::~PendingAllocation() {
  if (locked_.closed()) return;
  giveBack();
  // Once the lease has ended, this call may be all that keeps the model from leaving.
  if (residentOf_ != nullptr && residentOf_->endAllocation() && budget_->released) {
    locked_->notifier.announceRoom();
  }
}

std::optional<Capture> PendingAllocation::findCapture() const {
  const Graphs& graphs = locked_->graphs;
  if (foreign_ != nullptr) return graphs.captureOn(foreign_->value_or(0));
  const Stream& stream = locked_->streams.open(request_.stream);
  if (!graphs.suspects(stream) && !locked_.setup().config().debug) return std::nullopt;
  const std::optional<Capture> capture = graphs.captureOn(stream.handle);
  if (capture && capture->graph == kUndeclaredGraphs && stream.kind == StreamKind::Owned) {
    refuseUndeclaredCapture();
  }
  return capture;
}

// A capture's freed buffers still count as allocated, so it may have one again whatever the quota.
Allocation PendingAllocation::reuseInCapture() {
  if (!capture_) return {};
  const Graphs::Kind kind{size_, account_.tag, budget_ != nullptr ? budget_->payer->id : kNoBudget,
                          account_.model, budget_ != nullptr ? budget_->role : Role::Running};
  Block* block = locked_->graphs.reuse(*capture_, kind);
  if (block == nullptr) return {};
  locked_->ledger.remove(block->use);
  block->use.requested = request_.bytes;
  block->use.owner = request_.owner;
  locked_->ledger.add(block->use);
  return {{block->index, block->generation}, block->address};
}

bool PendingAllocation::findMemory(Size padding) {
  if (block_ != nullptr) return true;
  if (request_.source != Source::Heap) return admitted() && countExternal();
  if (residentOf_ != nullptr && size_ > 0 && admitted()) chooseArena();
  if (!(padding > 0 && search(padding)) && !search(0)) return false;
  if (capture_) locked_->graphs.add(block_, *capture_, true);
  return true;
}

// A resident buffer lies in its model's arena, if the device has addresses for one.
void PendingAllocation::chooseArena() {
  if (residentOf_->arena() == nullptr && !locked_->store.segments()) {
    // Addresses that go unused, since another thread was first or a step failed, go back to the
    // driver without the lock.
    std::optional<AddressRange> range;
    const auto dropRange = [&] { locked_.unlocked([&] { range.reset(); }); };
    try {
      locked_.unlocked([&, &device = *locked_->device, limit = locked_->quota.limit(),
                        page = locked_->store.smallestPage()] {
        try {
          range.emplace(device, limit, page);
        } catch (const Error&) {
          device.requireHealthy();
        }
      });
      if (range && residentOf_->arena() == nullptr)
        locked_->arenas.addFor(*residentOf_, std::move(*range));
    } catch (...) {
      dropRange();
      throw;
    }
    dropRange();
  }
  if (residentOf_->arena() != nullptr) arena_ = residentOf_->arena();
}

bool PendingAllocation::search(Size padding) {
  if (suballocation_ != nullptr)
    locked_->reservations.unplace(std::exchange(suballocation_, nullptr));
  Search search(locked_, *arena_);
  const bool found = search.run([&](Miss& miss) -> Answer {
    Stream& stream = foreign_ != nullptr ? foreignStream(locked_, *foreign_, capture_.has_value())
                                         : locked_->streams.open(request_.stream);
    stream_ = stream.index;
    if (stream.identity) stream.call = request_.call;
    if (request_.call == kNoCall) stream.onlyInCalls = false;
    if (capture_) miss.capturing = true;
    miss.size = 0;
    if (!admitted()) return {};
    miss.size = roundRequest(request_.bytes + padding);
    miss.stream = stream_ == kUnknownIndex ? &locked_->streams[kIdleIndex] : &stream;
    miss.handle = foreign_ != nullptr ? foreign_->value_or(0) : stream.handle;

    Answer answer = size_ == 0 ? emptyBlock() : drawFromReservation(miss);
    if (!answer) answer = search.askArena();
    if (answer.block != nullptr) keep(answer.block, stream);
    return answer;
  });
  mappingRefused_ = search.miss().mappingRefused();
  return found;
}

// Work that outgrows its reservation gives that up, and competes for memory like any other. Where a
// suballocation is not safe to use without a fence, other memory is tried first.
Answer PendingAllocation::drawFromReservation(Miss& miss) {
  if (reservation_ == nullptr) return {};
  Reservations& reservations = locked_->reservations;
  if (suballocation_ == nullptr) suballocation_ = reservations.place(*reservation_, miss.size);
  while (Block* backed = Reservations::withMemory(suballocation_)) {
    Reservation& reservation = *backed->use.reservation;
    if (backed->end() <= reservation.size) {
      if (Block* beside = takeBeside(reservation, miss)) return beside;
      Answer answer = reservations.draw(*backed, miss);
      if (answer || !miss.lastResort) return answer;
    }
    reservations.dissolve(reservation);
  }
  return {};
}

// A buffer that outlived its budget would keep a page in the middle of the freed block. So one that
// may do so lies among the pool's other buffers, if that costs the neighbours next to nothing.
Block* PendingAllocation::takeBeside(Reservation& reservation, Miss& miss) {
  const Size page = locked_->store.largestPage();
  const Size allowed = excess(kSpilledPages * page, reservation.spilled);
  if (request_.scoped || request_.call != kNoCall || miss.size > allowed + page) return nullptr;
  const Size before = arena_->heap.wholeBytes();
  Block* block = arena_->hit(*miss.stream, miss.size);
  const Size cost = excess(before, arena_->heap.wholeBytes());
  if (block == nullptr || cost <= allowed) {
    reservation.spilled += cost;
    return block;
  }
  arena_->makePending(block, *miss.stream);
  arena_->takeBack(block);
  return nullptr;
}

// The library cannot use a reservation's memory, so that goes back to make the room.
bool PendingAllocation::countExternal() {
  Reservations& reservations = locked_->reservations;
  if (reservation_ != nullptr && suballocation_ == nullptr) {
    suballocation_ = reservations.place(*reservation_, std::max(size_, kAlignment));
  }
  while (Block* backed = Reservations::withMemory(suballocation_))
    reservations.dissolve(*backed->use.reservation);
  const bool fits = locked_.overdraws() || Trimmer(locked_).makeRoomForExternal(size_);
  if (fits) {
    keep(emptyBlock(), locked_->streams[kDefaultIndex]);
    block_->source = request_.source;
    locked_->store.countExternal(size_);
  }
  locked_->bounds.restoreReserve(locked_);
  return fits;
}

Block* PendingAllocation::emptyBlock() {
  arena_->heap.prepare(1);
  Block* block = arena_->heap.records().take();
  block->address = block->size = 0;
  block->source = Source::Nowhere;
  return block;
}

void PendingAllocation::keep(Block* block, Stream& stream) {
  block_ = block;
  arena_->makePending(block, stream);
  block->use.requested = request_.bytes;
  if (suballocation_ != nullptr)
    block->use.suballocation = std::exchange(suballocation_, nullptr)->index;
  if (block->source == Source::Slab && block->use.slab->stream() != stream.index) {
    arena_->deferrals.addUse(block, stream);
  }
}

void PendingAllocation::giveBack() noexcept {
  if (suballocation_ != nullptr)
    locked_->reservations.unplace(std::exchange(suballocation_, nullptr));
  if (block_ == nullptr) return;
  if (capture_) locked_->graphs.forget(block_);
  if (block_->use.suballocation != 0) locked_->reservations.letGo(block_);
  arena_->takeBack(std::exchange(block_, nullptr));
}

std::optional<Size> PendingAllocation::shortfall() const {
  const Quota& quota = locked_->quota;
  if (size_ > quota.limit() || !quota.tagAdmits(size_, account_) ||
      !quota.modelAdmits(size_, account_)) {
    return std::nullopt;
  }
  // New pages would join the free end of the arena, if the buffer has an arena yet.
  const Arena* arena = residentOf_ != nullptr ? residentOf_->arena() : &locked_->arenas.shared();
  const Size bytes = request_.source != Source::Heap
                         ? locked_->store.costOfExternal(size_)
                         : excess(size_, arena != nullptr ? arena->slack() : 0);
  // What its budget was promised counts as used already, though no memory stands behind it.
  return excess(bytes, account_.payer != nullptr ? account_.payer->undrawn() : 0);
}

Allocation PendingAllocation::commit() noexcept {
  return Buffers(*locked_).commit(std::exchange(block_, nullptr), request_, account_.tag, budget_);
}

void PendingAllocation::refuse(const Report& report) {
  giveBack();
  locked_->notifier.record(TraceOp::Refused, request_.bytes, account_.tag, 0, stream_);
  const Shortage shortage = report.shortage(request_.bytes, account_, mappingRefused_);
  if (budget_ != nullptr && shortage.tagLimitBytes + shortage.modelLimitBytes == 0) {
    const Size had = residentOf_ != nullptr ? availableToResident(shortage) : 0;
    Budgets(locked_).noteWanted(*budget_, std::max(size_, had + kAlignment));
  }
  locked_->notifier.refuse(shortage);
}

// A resident budget promises bytes and not a block. Its work has just failed with this much to
// hand, so waiting for no more than that would only fail again.
Size PendingAllocation::availableToResident(const Shortage& shortage) const {
  const Budget& payer = *account_.payer;
  const Size ceiling = locked_->bounds.ceiling();
  const Size unused =
      excess(ceiling, shortage.allocatedBytes + shortage.budgetBytes) + payer.undrawn();
  if (shortage.segments && shortage.reason == ShortageReason::Fragmentation) {
    // The scheduler repeats a load among scattered bytes only once they have changed.
    return payer.kind == BudgetKind::Load ? 0 : unused;
  }
  if (shortage.reason != ShortageReason::Device) return shortage.largestAllocatableBytes;
  return std::min(locked_->store.room(ceiling, shortage.deviceFreeBytes), unused);
}

}  // namespace vrampool
