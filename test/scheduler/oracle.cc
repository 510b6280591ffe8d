#include "scheduler/oracle.h"

#include <algorithm>

namespace vrampool::proof {
namespace {

bool isPlain(Kind kind) { return kind == Kind::Buffers || kind == Kind::Miss; }
bool isCommand(Kind kind) { return kind == Kind::Sleep || kind == Kind::Unload; }

}  // namespace

Oracle::Oracle(const Facts& facts)
    : facts_(facts),
      levels_(facts.models.size() + 1, kLevels),
      held_(facts.pools.size()),
      tagged_(facts.pools.size()) {
  findBlocked();
  for (const int job : facts.running) {
    const JobSpec& spec = facts.spec(job);
    const Kind kind = spec.request.kind;
    const Level ofWork = blocked_.count(job) != 0 ? kBlocked : kWork;
    const Level level = spec.kept ? kKept : isPlain(kind) ? kBuffers : ofWork;
    add(spec.member, kind == Kind::Use ? kBuffers : level, facts.jobs[job].holds);
    for (int above = level; above < kLevels && spec.request.tag == kLimitedTag; above++) {
      tagged_[spec.member][above] += facts.jobs[job].holds;
    }
    if (kind == Kind::Lease) {
      levels_[spec.request.evictable] = std::min(levels_[spec.request.evictable], level);
    }
    allWait_ = allWait_ && (level != kWork || !couldHelp(spec.member));
  }
  for (const int job : facts.waiting) {
    const scheduler::Request& request = facts.spec(job).request;
    if (!facts.jobs[job].trying || request.kind != Kind::Lease) continue;
    levels_[request.evictable] = std::min(levels_[request.evictable], kWork);
  }
  for (std::size_t id = 1; id <= facts.models.size(); id++) {
    const ModelSpec& spec = facts.scenario->model(id);
    const Model& model = facts.model(id);
    const Bytes coming = model.move == Move::Restore || model.move == Move::Load ? model.bytes : 0;
    levels_[id] = std::min(levels_[id], levelOf(id));
    if (!spec.store) add(spec.member, levels_[id], model.present + coming);
  }
  for (std::size_t member = 0; member < held_.size(); member++) {
    add(member, kWork, facts.pools[member].claim);
  }
  findVictim();
}

void Oracle::findVictim() {
  for (const int job : facts_.waiting) {
    if (!allWait_ || !isActive(job) || facts_.parentOf(job) == kNone) continue;
    if (!isStuck(job)) return void(victim_ = kNone);
    if (victim_ == kNone || facts_.jobs[victim_].ticket < facts_.jobs[job].ticket) victim_ = job;
  }
}

void Oracle::findBlocked() {
  for (const int job : facts_.waiting) {
    for (int outer = facts_.parentOf(job); outer != kNone; outer = facts_.parentOf(outer)) {
      blocked_.insert(outer);
    }
  }
}

void Oracle::add(int member, Level level, Bytes bytes) {
  for (int above = level; above < kLevels; above++) held_[member][above] += bytes;
}

Oracle::Level Oracle::levelOf(EvictableId id) const {
  const ModelSpec& spec = facts_.scenario->model(id);
  const Model& model = facts_.model(id);
  const bool saves = spec.movable && !model.saveFailed;
  if (spec.pinned || !(saves || spec.canUnload)) return kPinned;
  if (model.move == Move::Load || model.move == Move::Restore) return kWork;
  return saves && model.move != Move::Unload ? kLevels : kOwned;
}

// The end of a member's work gives the others nothing that lies below its reserve.
bool Oracle::couldHelp(int member) const {
  const Pool& pool = facts_.pools[member];
  const auto isOwn = [&](int job) { return facts_.spec(job).member == member; };
  return !pool.stopped && (pool.held > facts_.scenario->reserves[member] ||
                           std::any_of(facts_.waiting.begin(), facts_.waiting.end(), isOwn));
}

bool Oracle::isActive(int job) const { return !facts_.pools[facts_.spec(job).member].stopped; }

// Another member holds whole pages, and keeps its reserve and its tensors. A stopped one keeps all.
Bytes Oracle::room(int member, Level level) const {
  std::vector<Bytes> tensors(held_.size());
  for (std::size_t id = 1; id <= facts_.models.size(); id++) {
    const ModelSpec& spec = facts_.scenario->model(id);
    const bool stays = spec.member != member || level == kOwned;
    if (spec.store && stays && level > kPinned) tensors[spec.member] += facts_.model(id).present;
  }
  Bytes room = level == kPinned ? facts_.limit : std::min(facts_.limit, facts_.device);
  for (int other = 0; other < static_cast<int>(held_.size()); other++) {
    const Pool& pool = facts_.pools[other];
    const Bytes bytes = held_[other][level] + tensors[other];
    if (other == member || level == kPinned) {
      room -= bytes;
    } else if (pool.stopped) {
      room -= std::max(pool.held + pool.claim, wholePages(bytes));
    } else if (!pool.dead) {
      room -= std::max(wholePages(bytes), facts_.scenario->reserves[other]);
    }
  }
  return room;
}

// A size that is only an estimate is no reason to refuse.
Bytes Oracle::bytesOf(int job) const {
  const JobSpec& spec = facts_.spec(job);
  if (facts_.jobs[job].repeated) return spec.uses;
  return spec.request.sizing == Sizing::Exact ? spec.request.bytes : 0;
}

bool Oracle::fits(int job, Level level, Bytes less) const {
  const JobSpec& spec = facts_.spec(job);
  const EvictableId id = spec.request.evictable;
  Bytes need = bytesOf(job);
  if (spec.request.tag == kLimitedTag && need > 0 &&
      need + tagged_[spec.member][level] > facts_.scenario->tagLimit) {
    return false;
  }
  if (spec.request.kind == Kind::Lease) {
    const Model& model = facts_.model(id);
    const Bytes size = facts_.scenario->model(id).size;
    if (need == 0 && model.loaded && model.present == size && model.move == Move::None) return true;
    const Bytes counted = model.present + (model.move == Move::Restore ? model.bytes : 0);
    need += size - (levels_[id] <= level ? counted : 0);
  }
  return (need == 0 && spec.request.kind != Kind::Lease) || need + less <= room(spec.member, level);
}

bool Oracle::fitsBesideFamily(int job, Level level) const {
  Bytes family = 0;
  Bytes tagged = tagged_[facts_.spec(job).member][level];
  std::set<EvictableId> models{facts_.spec(job).request.evictable};
  for (int outer = facts_.parentOf(job); outer != kNone; outer = facts_.parentOf(outer)) {
    const scheduler::Request& request = facts_.spec(outer).request;
    family += facts_.jobs[outer].holds;
    tagged += request.tag == kLimitedTag ? facts_.jobs[outer].holds : 0;
    if (request.kind == Kind::Lease && models.insert(request.evictable).second &&
        levels_[request.evictable] > level) {
      family += facts_.model(request.evictable).present;
    }
  }
  const bool overTag = facts_.spec(job).request.tag == kLimitedTag && bytesOf(job) > 0 &&
                       tagged + bytesOf(job) > facts_.scenario->tagLimit;
  return !overTag && fits(job, level, family);
}

bool Oracle::isStuck(int job) const {
  const scheduler::Request& request = facts_.spec(job).request;
  if (isCommand(request.kind)) return facts_.model(request.evictable).leases > 0;
  return !fits(job, kBlocked);
}

unsigned Oracle::excusesOf(int job) const {
  const JobSpec& spec = facts_.spec(job);
  const Kind kind = spec.request.kind;
  unsigned excuses = victim_ == job ? kDeadlock : 0;
  if (facts_.pools.size() > 1 || spec.request.sizing != Sizing::Exact ||
      facts_.waiting.size() + facts_.misses.size() > 1 || !fits(job, kOwned))
    excuses |= kContended;
  if (std::any_of(facts_.models.begin(), facts_.models.end(),
                  [](const Model& model) { return model.move != Move::None; })) {
    excuses |= kContended;
  }
  for (const int other : facts_.running) excuses |= facts_.jobs[other].repeated ? kContended : 0;
  if (isCommand(kind)) {
    for (int outer = facts_.parentOf(job); outer != kNone; outer = facts_.parentOf(outer)) {
      if (facts_.spec(outer).request.evictable == spec.request.evictable) excuses |= kFamily;
    }
    return excuses;
  }
  if (!fits(job, kPinned)) excuses |= kTooLarge;
  if (!fits(job, kWork)) excuses |= kInUse;
  if (facts_.device < facts_.limit && !fits(job, kBlocked)) excuses |= kDeviceFull;
  if (facts_.parentOf(job) == kNone) return excuses;
  if (!fitsBesideFamily(job, kPinned)) excuses |= kFamily;
  if (allWait_ && isStuck(job)) excuses |= kAllWait;
  return excuses;
}

unsigned Oracle::excusesOf(const Miss& miss) const {
  const Bytes most = room(miss.member, kOwned);
  return miss.bytes > most || miss.pages > most ? kInUse : 0;
}

bool Oracle::couldBeServed(int job) const { return isActive(job) && fitsBesideFamily(job, kKept); }

Bytes Oracle::largestLack() const {
  Bytes need = 0;
  for (const auto& [ticket, miss] : facts_.misses) need = std::max(need, miss.pages);
  for (const int job : facts_.waiting) {
    const scheduler::Request& request = facts_.spec(job).request;
    // What it has learned is anything that another lease has used.
    Bytes bytes = request.sizing == Sizing::Learned ? facts_.scenario->limit / 4 : request.bytes;
    bytes = wholePages(std::max(bytes, bytesOf(job)));
    if (request.kind == Kind::Lease) {
      const Model& model = facts_.model(request.evictable);
      const bool stays = model.loaded && model.move != Move::Evict && model.move != Move::Unload;
      bytes += facts_.scenario->model(request.evictable).size - (stays ? model.present : 0);
    }
    need = std::max(need, bytes);
  }
  Bytes used = facts_.pools[0].used();
  for (std::size_t id = 1; id <= facts_.models.size(); id++) {
    if (facts_.model(id).move == Move::Restore) used += facts_.model(id).bytes;
  }
  return need + used - std::min(facts_.limit, facts_.device);
}

int Oracle::wronglyWaiting() const {
  // Work that waits unseen for a request that does not fit beside it has deadlocked by itself.
  for (const int job : facts_.waiting) {
    const JobSpec& spec = facts_.spec(job);
    if (spec.request.hidden && spec.within != kNone && !fits(job, kWork)) return kNone;
  }
  for (const int job : facts_.waiting) {
    if (!isActive(job)) continue;
    const JobSpec& spec = facts_.spec(job);
    const Kind kind = spec.request.kind;
    if (isCommand(kind) || kind == Kind::Use) {
      if (facts_.model(spec.request.evictable).leases == 0) return job;
      continue;
    }
    const bool mustFail = facts_.parentOf(job) != kNone && kind != Kind::Buffers;
    if (fits(job, kWork) || mustFail) return job;
  }
  return kNone;
}

}  // namespace vrampool::proof
