#include "scheduler/assess.h"

#include <algorithm>
#include <utility>

#include "scheduler/victims.h"

namespace vrampool::scheduler {
namespace {

class Assessor {
 public:
  Assessor(const Supply& supply, const Waiter& waiter)
      : supply_(supply),
        state_(supply.state()),
        memory_(state_.memory),
        waiter_(waiter),
        request_(waiter.request),
        model_(request_.isLease() ? request_.evictable : kNoEvictable),
        bytes_(state_.ownBytesOf(request_)),
        free_(atLeastZero(supply.free())),
        from_(request_.kind == Kind::Reserve ? supply.others() : supply.all()) {}

  [[nodiscard]] Assessment assess() const {
    if (const std::optional<Assessment> limited = againstOwnLimits()) return *limited;
    const Bytes need = pagesNeeded();
    if (fits(need)) return {Prospect::Fits, Cause::Transfer, need};
    const Bytes least = request_.blocksThread() ? need : arrival() + bytes_;
    if (least > room()) return {Prospect::Impossible, Cause::None, least};
    if (!supply_.freshFor(request_.ticket)) return {Prospect::Gathers, Cause::Member, need};
    if (need <= atOnce()) return {Prospect::Gathers, Cause::Transfer, need};
    if (request_.reach != Reach::All) return {Prospect::Impossible, Cause::None, least};
    return assessWait(need, least);
  }

  [[nodiscard]] Assessment assessUse() const {
    const Bytes need = std::max(
        waiter_.lackedBeyond.value_or(free_) + supply_.inPages(waiter_.lack), free_ + memory_.page);
    if (waiter_.lack == 0) return {Prospect::OwnLimit, Cause::Work};
    if (!supply_.freshFor(request_.ticket)) return {Prospect::Gathers, Cause::Member, need};
    const Bytes lack = need - atOnce();
    if (lack <= 0 || supply_.storeEvicts()) return {Prospect::Gathers, Cause::Transfer, need};
    if (lack > supply_.inPages(tensors())) return {Prospect::OwnLimit, Cause::Work};
    return {Prospect::Gathers, Cause::Transfer, need, 0, lack};
  }

  /// What it could have beside the models that cannot leave, which include its own.
  [[nodiscard]] Bytes room() const {
    Bytes room = supply_.limit() - supply_.own().pinned - supply_.model(model_).bytes;
    for (const Peer& peer : memory_.peers) {
      if (peer.couldGive() && peer.freshFor(request_.ticket)) room -= peer.row.holdings.pinned;
    }
    return room;
  }

  /// What the work around it holds, and cannot give back before it is served.
  [[nodiscard]] Bytes family() const {
    // Work that runs on the parent's budget may end, and leave that to this waiter.
    if (!waiter_.nested() || (state_.sizeOf(request_) <= request_.parentBudget &&
                              !state_.works.at(request_.parent).children.empty())) {
      return 0;
    }
    Bytes bytes = 0;
    std::set<EvictableId> models;
    for (Ticket ticket = request_.parent; ticket != 0;) {
      const Work& work = state_.works.at(ticket);
      bytes += work.bytes;
      if (work.evictable != kNoEvictable) models.insert(work.evictable);
      ticket = work.parent;
    }
    for (const EvictableId id : models) {
      const Evictable& model = state_.evictables.at(id);
      const bool counted = model.definition.pinned || wayOut(model, request_.ticket) == Way::Stay;
      if (!model.definition.store && !counted) bytes += model.footprint.present;
    }
    return bytes;
  }

 private:
  [[nodiscard]] Bytes tensors() const { return sumOf(supply_.storesBut(request_.evictable)); }

  /// What it takes to make its model awake.
  [[nodiscard]] Bytes arrival() const {
    if (model_ == kNoEvictable) return 0;
    const Evictable& model = state_.evictables.at(model_);
    switch (model.phase) {
      case Phase::Unloaded:
      case Phase::Clearing:
        return std::max(model.loadedBytes, model.loadNeeds);
      case Phase::Evicting:
      case Phase::Loaded:
        return model.footprint.absent + model.leaving();
      default:
        return 0;
    }
  }

  [[nodiscard]] Bytes pagesNeeded() const {
    Bytes bytes = bytes_;
    if (request_.kind == Kind::Reserve) bytes -= supply_.own().used;
    if (request_.wantsMemory() && !request_.resident) bytes -= memory_.slack;
    const Bytes need = supply_.inPages(arrival()) + supply_.inPages(bytes);
    // Whatever the figures promise, a refusal shows that it needs more than is free.
    return supply_.isRefused(waiter_) ? std::max(need, free_ + memory_.page) : need;
  }

  [[nodiscard]] bool fits(Bytes need) const {
    if (need <= free_) return true;
    if (supply_.isRefused(waiter_) || !request_.wantsMemory()) return false;
    // In the pages layout, resident buffers have pages of their own.
    if (!memory_.segments && (request_.resident || arrival() > 0)) return false;
    // A load that scattered bytes have failed tries them again only once nothing else can leave.
    const bool repeats = model_ != kNoEvictable && state_.evictables.at(model_).loadNeeds > 0;
    const Bytes canLeave = from_.unloadable + from_.leaving + from_.busy + from_.work;
    if (repeats && canLeave > 0) return false;
    return arrival() + bytes_ <= free_ + memory_.scattered;
  }

  /// What it could have without waiting for any work.
  [[nodiscard]] Bytes atOnce() const {
    Bytes bytes = std::max(supply_.capacity() - supply_.all().used, supply_.free()) + from_.leaving;
    if (request_.reach != Reach::All) {
      return bytes - from_.unloading +
             (request_.reach == Reach::Idle ? from_.idle - supply_.idleBytesOf(model_) : 0);
    }
    const Bytes own = supply_.idleBytesOf(model_);
    // A model may be all that keeps a segment.
    if (memory_.segments && supply_.own().unloadable > own) bytes += memory_.scattered;
    return bytes + from_.idle + from_.unloadable - own;
  }

  [[nodiscard]] std::optional<Assessment> againstOwnLimits() const {
    if (bytes_ == 0 || !request_.wantsMemory()) return std::nullopt;
    std::optional<Assessment> worst;
    const auto check = [&](const Share& share) {
      if (bytes_ <= share.free) return;
      // Stalled work gives back as little as a buffer does.
      const bool stays = from_.stalledWork > 0 && from_.running == 0;
      const Bytes reach = stays ? share.free : share.capacity - share.buffers;
      const Prospect prospect = bytes_ > share.capacity ? Prospect::Impossible
                                : bytes_ > reach        ? Prospect::Unpromised
                                                        : Prospect::OwnLimit;
      const Cause cause = prospect == Prospect::OwnLimit ? Cause::Work : Cause::Buffers;
      if (worst && worst->prospect >= prospect) return;
      worst = {prospect, cause, bytes_, reach - bytes_, 0, bytes_ <= reach + share.acquired};
    };
    if (const auto tag = memory_.tags.find(request_.tag); tag != memory_.tags.end())
      check(tag->second);
    if (request_.evictable != kNoEvictable) {
      const std::optional<Share>& limit = state_.evictables.at(request_.evictable).footprint.limit;
      if (limit) check(*limit);
    }
    return worst;
  }

  // While work runs, what it will leave is known only in bytes. Once none does, the pages are
  // exact.
  [[nodiscard]] Assessment assessWait(Bytes need, Bytes least) const {
    const bool reserves = request_.kind == Kind::Reserve;
    const Bytes beside = reserves ? supply_.limit() - supply_.own().used - from_.pinned : room();
    const Bytes ceiling = beside - (supply_.limit() - supply_.capacity());
    const Bytes margin = ceiling - from_.buffers - least;

    // Any work but a hidden request's may be waiting for a hidden request.
    const bool allAwaitIt =
        state_.mayBeAwaited(request_) && state_.visibleWork == state_.works.size();
    const Bytes running =
        from_.busy + from_.work - (supply_.model(model_).bytes - supply_.idleBytesOf(model_));
    const Bytes blocked = from_.blocked + (allAwaitIt ? running : 0);
    const bool anyComes = (!allAwaitIt && running > 0) || from_.transfers > 0;
    if (anyComes && margin >= blocked) return {Prospect::Gathers, Cause::Work, need, margin};
    if (supply_.storeEvicts()) return {Prospect::Gathers, Cause::Transfer, need, margin};

    // Work that is admitted with the room of tensors may need those very tensors.
    const bool awaited = waiter_.nested() || allAwaitIt;
    const Bytes acquired = awaited || waiter_.passed > 0 ? 0 : supply_.own().acquired;
    const Bytes lack =
        (anyComes ? blocked - margin : need - atOnce()) - (awaited ? 0 : blocked) - acquired;
    if (!reserves && lack > 0 && tensors() > 0 && margin + tensors() + acquired >= 0) {
      return {Prospect::Gathers, Cause::Transfer, need, margin + tensors(), lack};
    }
    // Where only the end of its own family would be enough, a free is its one hope.
    const Bytes hope = from_.buffers > 0 ? margin - family() : margin;
    if (blocked > 0 && hope >= 0) return {Prospect::Blocked, Cause::Work, need, margin};
    const Cause cause = least > ceiling || from_.buffers == 0      ? Cause::Device
                        : from_.buffers > supply_.others().buffers ? Cause::Buffers
                                                                   : Cause::Member;
    return {Prospect::Unpromised,
            cause,
            need,
            margin,
            0,
            from_.acquired > 0 && hope + from_.acquired >= 0};
  }

  const Supply& supply_;
  const State& state_;
  const Snapshot& memory_;
  const Waiter& waiter_;
  const Request& request_;
  const EvictableId model_;  ///< A lease's.
  const Bytes bytes_;
  const Bytes free_;
  const Holdings& from_;  ///< Those of the members that can help.
};

}  // namespace

Assessment assess(const Supply& supply, const Waiter& waiter) {
  return Assessor(supply, waiter).assess();
}

Assessment assessUse(const Supply& supply, const Waiter& waiter) {
  return Assessor(supply, waiter).assessUse();
}

Bytes roomBesideFamily(const Supply& supply, const Waiter& waiter) {
  const Assessor assessor(supply, waiter);
  return assessor.room() - assessor.family();
}

}  // namespace vrampool::scheduler
