#include "model/model.h"

#include <algorithm>
#include <string>
#include <utility>

#include "driver/standin.h"
#include "transfer/copy.h"

namespace vrampool::test {
namespace {

constexpr std::size_t kMaxStreamsInUse = 5;
constexpr std::size_t kMaxBuffers = 200;
/// Host buffers are marked at this distance, which is less than any page.
constexpr Size kMarkDistance = kMiB;
constexpr Size kLargestModelPage = 64 * kMiB;
/// A budget's block is larger than any bucket.
constexpr Size kSmallestReservation = 4 * kKiB + kAlignment;

std::vector<Size> markOffsets(Size bytes) {
  std::vector<Size> offsets{bytes - 1};
  for (Size offset = 0; offset < bytes; offset += kMarkDistance) offsets.push_back(offset);
  return offsets;
}

template <class T>
T removeAt(std::vector<T>& items, std::size_t position) {
  std::swap(items[position], items.back());
  T item = items.back();
  items.pop_back();
  return item;
}

}  // namespace

Model::Model(Pool& pool, Choose choose, ModelOptions options)
    : pool_(pool),
      models_(pool),
      choose_(std::move(choose)),
      options_(options),
      kernels_(pool.deviceInfo().backend == Backend::Cuda),
      tags_{kNoTag, pool.tag("weights"), pool.tag("kv")},
      streams_{{kDefaultStream, 0, false}},
      budgets_(pool),
      accounts_(pool, budgets_) {
  options_.data = options_.data && pool.device()->holdsData();
}

void Model::step() {
  const std::uint64_t roll = choose_(1000);
  if (roll < 460 && buffers_.size() < kMaxBuffers) {
    return roll < 20 ? allocateGroup() : allocate(chooseBudget());
  }
  if (roll >= 830 && roll < 850 && options_.models) {
    adjustModels();
  } else if (roll < 850) {
    if (!buffers_.empty()) release(choose_(buffers_.size()));
  } else if (roll < 900) {
    adjustShares();
  } else if (roll < 940) {
    share();
  } else if (roll < 960) {
    passOn();
  } else if (roll < 975) {
    openStream();
  } else if (roll < 985) {
    if (streams_.size() > 1) closeStream(1 + choose_(streams_.size() - 1));
  } else {
    adjustMemory();
  }
}

Size Model::chooseSize() {
  const Size limit = pool_.config().limit;
  switch (choose_(10)) {
    case 0:
      return choose_(3) * 256;
    case 1:
    case 2:
      return choose_(5 * kKiB);
    case 3:
    case 4:
      return choose_(kMiB + kKiB);
    case 5:
      return (1 + choose_(4)) * 2 * kMiB;
    case 6:
      return choose_(limit / 3);
    case 7:
      return choose_(3) == 0 ? pool_.stats().largestAllocatableBytes + choose_(2)
                             : choose_(limit / 64);
    default:
      return choose_(limit / 16);
  }
}

BudgetId Model::chooseBudget() {
  const std::vector<BudgetId>& open = budgets_.ids();
  return open.empty() || choose_(2) == 0 ? kNoBudget : open[choose_(open.size())];
}

// Most work stays inside its budget, for a while.
Request Model::chooseRequest(const UsedStream& stream, BudgetId budget) {
  const Budgets::Work& work = budgets_.at(budget);
  const TagId tag = tags_[choose_(tags_.size())];
  const Size left = work.payer->undrawn();
  const Size bytes = left > 0 && choose_(8) > 0 ? choose_((left >> choose_(5)) + 1) : chooseSize();
  Request request{bytes, stream.id, tag != kNoTag ? tag : work.request.tag, options_.owner, budget};
  request.scoped = choose_(2) == 0;
  return request;
}

// Only the limit of a tag that is not the budget's own can refuse what lies inside the budget.
bool Model::promised(const Request& request, const Budgets::Placement& placement) const {
  return placement.inside &&
         (request.tag != tags_.back() || request.tag == placement.work->payer->request.tag);
}

void Model::allocate(BudgetId budget) {
  const UsedStream stream = streams_[choose_(streams_.size())];
  const Request request = chooseRequest(stream, budget);
  const Budgets::Placement placement = budgets_.place(request);
  const bool unknown = stream.foreign && choose_(4) == 0;
  const Size largest = options_.alone ? pool_.stats().largestAllocatableBytes : 0;
  Allocation allocation;
  try {
    allocation = !stream.foreign ? pool_.alloc(request)
                 : unknown       ? pool_.allocOnForeignStream(request, std::nullopt)
                                 : pool_.allocOnForeignStream(request, stream.handle);
  } catch (const OutOfMemory& error) {
    accounts_.refusals++;
    Budgets::unplace(placement);
    expect(!promised(request, placement), "a request inside its budget succeeds");
    const Shortage& shortage = error.shortage();
    if (!options_.alone || shortage.tagLimitBytes + shortage.modelLimitBytes != 0) return;
    expect(request.bytes > largest || budgets_.at(budget).resident,
           "a request of largestAllocatableBytes succeeds");
    return checkRefusal(shortage, request);
  }
  expect(!options_.alone || request.bytes <= largest || budget != kNoBudget,
         "no request above largestAllocatableBytes succeeds");
  note(allocation, request, placement, stream);
}

void Model::allocateGroup() {
  const BudgetId budget = chooseBudget();
  std::vector<Request> requests(1 + choose_(4), chooseRequest(streams_.front(), budget));
  std::vector<Budgets::Placement> placements;
  for (Request& request : requests) {
    request.bytes = chooseRequest(streams_.front(), budget).bytes;
    placements.push_back(budgets_.place(request));
  }
  const auto group = pool_.tryAllocAll(requests);
  expect(group || !promised(requests.back(), placements.back()),
         "a group inside its budget succeeds");
  for (std::size_t i = 0; i < requests.size(); i++) {
    if (group) {
      note(group->at(i), requests[i], placements[i], streams_.front());
    } else {
      Budgets::unplace(placements[i]);
    }
  }
}

void Model::note(const Allocation& allocation, const Request& request,
                 const Budgets::Placement& placement, const UsedStream& stream) {
  const auto value = static_cast<std::uint8_t>(choose_(256));
  const Budgets::Work& work = budgets_.at(request.budget);
  const Charge charge{request.bytes, request.tag, work.request.model, work.resident};
  buffers_.push_back({allocation, charge, placement, stream.handle, value, false});
  accounts_.add(charge);
  budgets_.commit(placement, allocation.address);
  reached_.insideBudgets += placement.inside ? 1 : 0;
  if (request.bytes == 0) return;
  const Address end = allocation.address + request.bytes;
  const auto next = ranges_.lower_bound(end);
  expect(next == ranges_.begin() || std::prev(next)->second <= allocation.address,
         "buffers do not overlap");
  expect(allocation.address % kAlignment == 0, "addresses are aligned");
  ranges_[allocation.address] = end;
  paint(buffers_.back());
}

// The guarantee, worked out from the map: no hole and no set of wholly free pages would have done.
void Model::checkRefusal(const Shortage& shortage, const Request& request) const {
  const Size size = roundUp(request.bytes, kAlignment);
  const PoolConfig& config = pool_.config();
  const Budgets::Work& work = budgets_.at(request.budget);
  const Size unspoken = excess(shortage.limitBytes, shortage.allocatedBytes + budgets_.undrawn());
  const bool fitsLimit = shortage.deferredBytes + size <= work.payer->undrawn() + unspoken;
  const bool scattered = shortage.reason == ShortageReason::Fragmentation;
  const bool overpromised = shortage.allocatedBytes + budgets_.undrawn() > shortage.limitBytes;
  expect(scattered ? fitsLimit
                   : shortage.reason == ShortageReason::Limit && (!fitsLimit || overpromised),
         "the reason is right");
  if (!scattered) return;

  const MemoryMap map = pool_.memoryMap();
  Size joinable = 0;
  Size held = shortage.deferredBytes;
  for (const Region& region : map.regions) {
    // A model's holes serve only that model, and its pages are large.
    const auto unowned = [](const Extent& e) { return e.bufferBytes > 0 && e.model == kNoModel; };
    const bool shared = !options_.models || config.layout == Layout::Segments ||
                        std::any_of(region.extents.begin(), region.extents.end(), unowned);
    const bool ownArena = work.resident && config.layout == Layout::Pages;
    const Size largestPage = shared ? options_.largestPage : kLargestModelPage;
    held += region.size;
    Size begin = 0;
    for (const Extent& extent : region.extents) {
      const Size end = extent.address + extent.size - region.address;
      if (extent.state != Extent::State::Free) {
        begin = end;
        continue;
      }
      expect(end - begin < size || !shared || ownArena, "a request that fits a hole succeeds");
      const Size first = std::max(roundUp(begin, config.pageSize),
                                  roundDown(extent.address - region.address, config.pageSize));
      if (largestPage != 0) {
        joinable += excess(extent.size, 2 * largestPage);
      } else if (config.layout == Layout::Pages) {
        joinable += std::max(roundDown(end, config.pageSize), first) - first;
      }
    }
  }
  expect(excess(joinable + shortage.limitBytes, std::min(held, shortage.reservedBytes)) < size,
         "a request that fits the free pages plus growth succeeds");
}

void Model::paint(const Buffer& buffer) {
  if (!options_.data) return;
  if (kernels_) {
    return standin::launchWrite(buffer.stream, buffer.allocation.address, buffer.charge.bytes,
                                buffer.value);
  }
  const InFlightUse inFlight(pool_, buffer.allocation.handle);
  for (const Size offset : markOffsets(buffer.charge.bytes))
    writeBuffer(inFlight, offset, &buffer.value, 1);
}

void Model::verify(const Buffer& buffer) {
  if (asleep(buffer)) {
    try {
      pool_.requireAwake(buffer.allocation.handle);
    } catch (const Error& error) {
      return expect(error.code() == ErrorCode::Asleep, "a sleeping buffer says so");
    }
    expect(false, "a sleeping buffer cannot be touched");
  }
  if (!options_.data || buffer.charge.bytes == 0) return;
  if (kernels_ && !buffer.orphan) {
    return standin::launchCheck(buffer.stream, buffer.allocation.address, buffer.charge.bytes,
                                buffer.value);
  }
  const InFlightUse inFlight(pool_, buffer.allocation.handle);
  for (const Size offset : markOffsets(buffer.charge.bytes)) {
    std::uint8_t value = 0;
    readBuffer(inFlight, offset, &value, 1);
    expect(value == buffer.value, "a buffer keeps its contents");
  }
}

void Model::release(std::size_t position) {
  const Buffer buffer = removeAt(buffers_, position);
  verify(buffer);
  if (choose_(50) == 0 && !asleep(buffer)) {
    endInFlightUse();
    inFlight_ = std::make_unique<InFlightUse>(pool_, buffer.allocation.handle);
    inFlightPlacement_ = buffer.placement;
  } else {
    Budgets::unplace(buffer.placement);
  }
  expect(pool_.free(buffer.allocation.handle), "guard bytes are untouched");
  accounts_.remove(buffer.charge);
  Budgets::giveBack(buffer.placement);
  if (buffer.charge.bytes > 0) ranges_.erase(buffer.allocation.address);
  if (choose_(10) == 0) endInFlightUse();
}

void Model::endInFlightUse() {
  inFlight_.reset();
  Budgets::unplace(std::exchange(inFlightPlacement_, {}));
}

// Reads a buffer on a second stream, as a user must: after its writer, and saying so.
void Model::share() {
  if (buffers_.empty()) return;
  const Buffer& buffer = buffers_[choose_(buffers_.size())];
  if (asleep(buffer)) return verify(buffer);
  const UsedStream stream = streams_[choose_(streams_.size())];
  if (options_.data && kernels_ && buffer.charge.bytes > 0 && !buffer.orphan) {
    standin::synchronize(buffer.stream);
    standin::launchCheck(stream.handle, buffer.allocation.address, buffer.charge.bytes,
                         buffer.value);
  }
  if (stream.foreign) {
    pool_.usedOnForeignStream(buffer.allocation.handle, stream.handle);
  } else {
    pool_.usedOn(buffer.allocation.handle, stream.id);
  }
}

void Model::passOn() {
  if (buffers_.empty()) return;
  Buffer& buffer = buffers_[choose_(buffers_.size())];
  if (buffer.charge.resident) return;
  Allocation& allocation = buffer.allocation;
  const BufferInfo received = pool_.receive(pool_.transfer(allocation.handle), options_.owner);
  expect(received.address == allocation.address, "a transfer moves nothing");
  allocation.handle = received.handle;
}

void Model::openStream() {
  if (streams_.size() >= kMaxStreamsInUse) return;
  if (choose_(3) == 0) {
    const StreamHandle handle = kernels_ ? standin::createStream() : ++lastHostStream_;
    streams_.push_back({kDefaultStream, handle, true});
  } else {
    const StreamId id = pool_.createStream(options_.owner);
    streams_.push_back({id, pool_.streamHandle(id), false});
  }
  if (kernels_ && choose_(2) == 0) standin::hold(streams_.back().handle);
}

void Model::closeStream(std::size_t position) {
  const UsedStream stream = removeAt(streams_, position);
  for (Buffer& buffer : buffers_) buffer.orphan = buffer.orphan || buffer.stream == stream.handle;
  if (!stream.foreign) return pool_.closeStream(stream.id);
  if (kernels_) standin::destroyStream(stream.handle);
}

void Model::adjustMemory() {
  const Size before = pool_.stats().reservedBytes;
  const Size limit = pool_.config().limit;
  switch (choose_(options_.models ? 8 : 6)) {
    case 0:
      return accounts_.reserve(choose_(std::min(limit / 4, pool_.limit())));
    case 1:
      pool_.releaseIdle();
      return;
    case 2:
      if (const UsedStream stream = streams_[choose_(streams_.size())]; !stream.foreign) {
        pool_.synchronizeStream(stream.id);
      }
      return;
    case 3:
      return accounts_.resetPeaks();
    case 6:
      if (options_.alone)
        accounts_.setLimit(
            std::max(limit - choose_(2) * choose_(limit / 2), pool_.config().pageSize));
      return;
    case 7:
      models_.releaseSurplus();
      return;
    default:
      const Size released = pool_.trim();
      expect(!options_.alone || released == before - pool_.stats().reservedBytes,
             "trim returns what it released");
  }
}

void Model::adjustShares() {
  const Size limit = pool_.config().limit;
  const std::vector<BudgetId>& open = budgets_.ids();
  if (choose_(8) == 0) return accounts_.setTagLimit(tags_.back(), choose_(2) * limit / 3);
  if (choose_(6) < open.size()) return budgets_.release(open[choose_(open.size())]);
  const bool measures = choose_(4) == 0;
  openBudget({measures ? 0 : choose_(limit / 4) >> choose_(3), tags_[choose_(tags_.size())],
              options_.owner, chooseBudget(), measures ? BudgetKind::Measure : BudgetKind::Admit});
}

BudgetId Model::openBudget(const BudgetRequest& request) {
  const Size largest = options_.alone ? pool_.stats().largestAllocatableBytes : 0;
  const Budgets::Work& parent = budgets_.at(request.within);
  const ModelId model = request.model != kNoModel ? request.model : parent.request.model;
  const TagId tag = request.tag != kNoTag ? request.tag : parent.request.tag;
  const bool limited = accounts_.limits(tag, model);
  const BudgetId budget = budgets_.open(request);
  expect(budget != kNoBudget || std::max(request.bytes, kSmallestReservation) > largest || limited,
         "a budget of largestAllocatableBytes is granted");
  return budget;
}

void Model::adjustModels() {
  const std::size_t slot = choose_(modelIds_.size());
  ModelId& id = modelIds_.at(slot);
  const Size limit = pool_.config().limit;
  if (id == kNoModel) {
    const std::string name = std::to_string(options_.owner) + "/" + std::to_string(slot);
    id = accounts_.define(name, choose_(4) == 0 ? limit / 3 : 0);
  }
  const std::uint64_t roll = choose_(16);
  const ModelState state = accounts_.model(id).state;
  if (roll == 0) return unload(std::exchange(id, kNoModel), ModelState::Closed);
  if (roll == 1) return unload(id, ModelState::Unloaded);
  if (roll < 7 && state != ModelState::Unloaded) return sleep(id);
  // The pool is full most of the time.
  const std::size_t kept = choose_(2) == 0 ? choose_(buffers_.size() + 1) : buffers_.size();
  for (std::size_t i = buffers_.size(); i-- > kept;) {
    if (!buffers_[i].charge.resident) release(i);
  }
  if (!wake(id)) return;
  if (state == ModelState::Unloaded) return fillModel(id, BudgetKind::Load);
  fillModel(id, roll < 10 ? BudgetKind::ResidentLease : BudgetKind::Lease);
}

void Model::fillModel(ModelId model, BudgetKind kind) {
  const bool loads = kind == BudgetKind::Load;
  const BudgetId budget = openBudget({choose_(pool_.config().limit / 4), kNoTag, options_.owner,
                                      loads ? kNoBudget : chooseBudget(), kind, model});
  accounts_.setState(model, ModelState::Awake);
  for (std::uint64_t more = choose_(8); budget != kNoBudget && more > 0; more--) allocate(budget);
}

void Model::letGoOf(ModelId model) {
  for (const BudgetId budget : std::vector(budgets_.ids())) {
    if (budgets_.at(budget).request.model == model) budgets_.release(budget);
  }
}

bool Model::asleep(const Buffer& buffer) const {
  return buffer.charge.resident && models_.footprint(buffer.charge.model).asleep;
}

// Pages leave from the top down, so the number of saved bytes says which they are.
void Model::noteSaved(ModelId model) {
  std::map<Address, Buffer*, std::greater<>> residents;
  for (Buffer& buffer : buffers_) {
    const Charge& charge = buffer.charge;
    if (charge.model == model && charge.resident && charge.bytes > 0)
      residents[buffer.allocation.address] = &buffer;
  }
  Size left = models_.savedBytes(model);
  for (const auto& [address, buffer] : residents) {
    Charge& charge = buffer->charge;
    accounts_.remove(charge);
    charge.saved = std::min(left, roundUp(charge.bytes, kAlignment));
    accounts_.add(charge);
    left -= charge.saved;
    reached_.savedBuffers += charge.saved > 0 ? 1 : 0;
  }
  expect(left == 0, "only resident buffers are saved");
}

void Model::sleep(ModelId model) {
  letGoOf(model);
  const scheduler::Footprint before = models_.footprint(model);
  if (!before.movable) return;
  endInFlightUse();
  const auto present = static_cast<Size>(before.present);
  const Size bytes = choose_(2) == 0 ? kMaxLimit : 1 + choose_(present + 1);
  expect(models_.beginEviction(model), "a model that nothing uses can leave");
  models_.evict(model, bytes, Destination::Store);
  accounts_.setState(model, ModelState::Asleep);
  noteSaved(model);

  const auto left = static_cast<Size>(models_.footprint(model).present);
  expect(left <= excess(present, bytes), "an eviction gives what it was asked for");
  expect(accounts_.model(model).residentBytes <= left, "what is not saved has pages");
}

// One that runs out of pages leaves the model partly awake.
bool Model::wake(ModelId model) {
  if (!models_.footprint(model).asleep) return true;
  const bool awake = models_.restore(model);
  noteSaved(model);
  if (!awake) {
    const Stats stats = pool_.stats();
    const Size absent = models_.footprint(model).absent;
    expect(!options_.alone || stats.largestAllocatableBytes < absent + 2 * pool_.config().pageSize,
           "a wake fails only for want of pages");
    return false;
  }
  expect(accounts_.model(model).savedBytes == 0, "an awake model has all of its bytes");
  for (const Buffer& buffer : buffers_) {
    if (buffer.charge.model == model) verify(buffer);
  }
  return true;
}

// Some buffers are left, as a runtime may leave them.
void Model::unload(ModelId model, ModelState becomes) {
  letGoOf(model);
  const bool leaves = choose_(4) == 0;
  for (std::size_t i = buffers_.size(); i-- > 0;) {
    if (buffers_[i].charge.model == model && !(leaves && choose_(2) == 0)) release(i);
  }
  accounts_.setState(model, becomes);
  models_.clear(model);
  noteSaved(model);
  if (becomes == ModelState::Closed) models_.forget(model);
}

void Model::audit() {
  if (options_.alone) {
    accounts_.audit();
  } else {
    accounts_.auditModels(pool_.stats());
  }
  budgets_.audit();
  pool_.validate();
}

void Model::finish() {
  while (!buffers_.empty()) release(0);
  endInFlightUse();
  while (!budgets_.ids().empty()) budgets_.release(budgets_.ids().back());
  for (ModelId& id : modelIds_) {
    if (id != kNoModel) unload(std::exchange(id, kNoModel), ModelState::Closed);
  }
  while (streams_.size() > 1) closeStream(1);
}

}  // namespace vrampool::test
