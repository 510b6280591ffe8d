#include "scheduler/generate.h"

#include <algorithm>
#include <random>

namespace vrampool::proof {
namespace {

/// Each world has only some of the features, so that no feature is always masked by another.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {
    for (int* feature :
         {&nesting_, &hiding_, &priorities_, &streams_, &tags_, &stores_, &buffers_, &misses_,
          &estimates_, &commands_, &slowness_, &timeouts_, &oddModels_, &oddSizes_}) {
      *feature = chance(40) ? between(15, 60) : 0;
    }
  }

  int between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }

  void begin(const std::string& name, int members, int pages, int models) {
    pages_ = pages;
    world.name = name;
    world.limit = pages * kPage;
    world.tagLimit = tags_ > 0 ? between(2, pages) * kPage : 0;
    world.reserves.resize(members);
    world.lateRows = members > 1 && chance(40);
    if (members > 1 && chance(15)) world.reserves[0] = between(1, pages / 3) * kPage;
    Bytes free = world.limit - world.reserves[0];
    for (int index = 0; index < models; index++) addModel(free);
  }

  int addJob(int member, int within, int after) {
    JobSpec job;
    job.member = member;
    job.within = within;
    job.after = after;
    job.request = request(member, within);
    if (within != kNone && !job.request.hidden) job.detached = chance(10);
    if (job.request.isLease() && job.request.tag == kNoTag && chance(estimates_)) {
      job.request.sizing = chance(70) ? Sizing::Learned : Sizing::Preferred;
      job.uses = job.request.hidden ? 0 : size(4);
    }
    if (chance(slowness_)) job.pace = chance(50) ? Pace::Late : Pace::Claiming;
    if (job.request.kind <= Kind::Lease && chance(timeouts_)) {
      (chance(50) ? job.timeout : job.cancelsAfter) = between(1, 800) * kMs;
    }
    job.delay = between(0, 2000);
    job.runs = between(500, 8000);
    if (job.request.kind == Kind::Buffers && chance(3)) job.runs = between(300, 1500) * kMs;
    world.jobs.push_back(job);
    return static_cast<int>(world.jobs.size()) - 1;
  }

  bool nestsIn(int job) {
    const scheduler::Request& request = world.jobs[job].request;
    return request.becomesWork() && !request.hidden && chance(std::max(nesting_, hiding_));
  }

  void addFault(Time latest) {
    const int kinds = world.members() > 1 ? 0 : 2;
    const auto type = static_cast<Fault::Type>(between(kinds, 3));
    world.faults.push_back({type, between(0, world.members() - 1),
                            between(pages_ / 2, pages_ - 1) * kPage,
                            between(0, static_cast<int>(latest)), between(1, 4000) * kMs});
  }

  Scenario world;

 private:
  Bytes size(int share) {
    const Bytes bytes = between(1, std::max(pages_ / share, 1)) * kPage;
    return chance(oddSizes_) ? bytes - between(1, kPage - 1) : bytes;
  }

  void addModel(Bytes& free) {
    ModelSpec model{between(0, world.members() - 1), between(1, pages_ * 2 / 3) * kPage};
    model.store = chance(stores_ / 2);
    model.loaded = model.store || chance(65);
    if (!model.store && chance(oddModels_)) {
      const int oddity = between(0, 3);
      model.pinned = oddity == 0 && model.size <= world.limit / 3;
      model.movable = oddity != 1;
      model.failsToSave = oddity == 2;
      model.canUnload = !model.movable || chance(50);
    }
    if (chance(priorities_)) model.priority = between(-1, 1);
    if (model.loaded) model.present = std::min(model.size, free);
    if (!model.movable && model.present < model.size)
      model = {model.member, model.size, false, 0, false, false, true};
    free -= model.present;
    world.models.push_back(model);
  }

  EvictableId evictableOf(int member, bool store) {
    std::vector<EvictableId> ids;
    for (std::size_t id = 1; id <= world.models.size(); id++) {
      if (world.model(id).member == member && world.model(id).store == store) ids.push_back(id);
    }
    return ids.empty() ? 0 : ids[between(0, static_cast<int>(ids.size()) - 1)];
  }

  scheduler::Request request(int member, int within) {
    const EvictableId model = evictableOf(member, false);
    const EvictableId store = evictableOf(member, true);
    scheduler::Request request{Kind::Budget, size(chance(20) ? 1 : 2)};
    if (store != 0 && chance(40)) return {Kind::Use, size(3), store};
    if (chance(misses_ / 2)) return {Kind::Miss, size(2)};
    if (model != 0 && chance(commands_ / 3))
      return {chance(60) ? Kind::Sleep : Kind::Unload, 0, model};
    if (chance(buffers_)) {
      request.kind = Kind::Buffers;
    } else if (model != 0 && chance(75)) {
      request = {Kind::Lease, chance(30) ? 0 : size(3), model};
      request.streaming = chance(streams_);
      request.hidden = chance(within != kNone ? 2 * hiding_ : hiding_ / 3);
    }
    if (request.hidden) {
      const bool inLease = within != kNone && world.jobs[within].request.isLease();
      if (inLease && chance(80)) request.evictable = world.jobs[within].request.evictable;
      request.sizing = Sizing::Preferred;
      return request;
    }
    if (chance(tags_)) request.tag = kLimitedTag;
    if (chance(priorities_)) request.priority = between(-1, 1);
    return request;
  }

  std::mt19937_64 random_;
  int pages_ = 0;
  // Each is a chance in percent.
  int nesting_, hiding_, priorities_, streams_, tags_, stores_, buffers_, misses_, estimates_,
      commands_, slowness_, timeouts_, oddModels_, oddSizes_;
};

}  // namespace

Scenario smallWorld(std::uint64_t seed) {
  Generator make(seed);
  const int members = seed % 2 == 0 ? 1 : 2;
  make.begin("small world " + std::to_string(seed), members, 6, 3);
  for (int index = 0; index < 4; index++) {
    const int outer = index > 0 ? make.between(0, index - 1) : kNone;
    const bool nests = outer != kNone && make.nestsIn(outer);
    make.addJob(nests ? make.world.jobs[outer].member : make.between(0, members - 1),
                nests ? outer : kNone, kNone);
    JobSpec& job = make.world.jobs.back();
    job.kept = job.request.kind == Kind::Buffers && make.chance(40);
  }
  if (make.chance(35)) make.addFault(0);
  return make.world;
}

Scenario largeWorld(std::uint64_t seed, int rounds) {
  Generator make(seed);
  const int members = seed % 2 == 0 ? 1 : make.between(2, make.chance(20) ? 12 : 4);
  const int pages = make.between(6, 32);
  make.begin("large world " + std::to_string(seed), members, pages, make.between(2, 5) + members);
  for (int callers = make.between(2, 8) + members; callers > 0; callers--) {
    const int member = make.between(0, members - 1);
    for (int round = 0, last = kNone; round < rounds; round++) {
      int outer = last = make.addJob(member, kNone, last);
      for (int depth = 0; depth < 3 && make.nestsIn(outer); depth++) {
        const int inner = make.addJob(member, outer, kNone);
        if (make.chance(50)) outer = inner;
      }
    }
  }
  // Faults of one kind do not overlap.
  for (int faults = make.chance(50) ? make.between(1, 3) : 0; faults > 0; faults--) {
    std::vector<Fault>& all = make.world.faults;
    make.addFault(rounds * 10 * kMs);
    const auto same = [&](const Fault& fault) { return fault.type == all.back().type; };
    if (std::count_if(all.begin(), all.end(), same) > 1) all.pop_back();
  }
  return make.world;
}

}  // namespace vrampool::proof
