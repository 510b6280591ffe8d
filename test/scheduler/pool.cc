// The part of a world that keeps a pool's books, and claims pages from the group.
#include <algorithm>

#include "scheduler/world.h"

namespace vrampool::proof {
namespace {

bool isPlain(const JobSpec& spec) {
  return spec.request.kind != Kind::Budget && spec.request.kind != Kind::Lease;
}

}  // namespace

scheduler::Snapshot World::snapshot() const {
  const Pool& own = pool();
  scheduler::Snapshot memory;
  memory.page = kPage;
  memory.limit = facts_.limit;
  if (own.deviceRefused) memory.obtainable = facts_.device;
  memory.reserve = scenario().reserves[self_];
  memory.held = own.held;
  memory.used = own.used();
  memory.scattered = memory.slack = wholePages(own.loose()) - own.loose();
  memory.work = own.budgets;
  memory.buffers = own.buffers;
  memory.settling = own.claim > 0;
  scheduler::Share tag{scenario().tagLimit, scenario().tagLimit - own.tagged, own.taggedBuffers};
  for (const int job : facts_.running) {
    if (!facts_.jobs[job].tallied || facts_.spec(job).member != self_) continue;
    memory.acquired += facts_.jobs[job].holds;
    if (facts_.spec(job).request.tag == kLimitedTag) tag.acquired += facts_.jobs[job].holds;
  }
  if (scenario().tagLimit > 0) memory.tags[kLimitedTag] = tag;
  for (const auto& [id, known] : members_[self_].state.evictables) {
    const ModelSpec& spec = scenario().model(id);
    const Model& model = facts_.model(id);
    const Bytes absent = model.loaded ? spec.size - model.present : 0;
    if (!spec.store) memory.models.push_back({id, model.present, absent, absent > 0, spec.movable});
  }
  memory.ticket = counters_.tickets;
  memory.tick = counters_.ticks;
  memory.member = self_;
  memory.grouped = members_.size() > 1;
  for (int member = 0; member < scenario().members(); member++) {
    const Pool& theirs = facts_.pools[member];
    if (member == self_ || (theirs.dead && !members_[member].published.contends())) continue;
    if (own.deviceRefused) memory.obtainable -= theirs.held;
    memory.peers.push_back({static_cast<std::uint16_t>(member), theirs.held + theirs.claim,
                            facts_.limit, scenario().reserves[member], members_[member].silent,
                            members_[member].published});
  }
  return memory;
}

Bytes World::heldByOthers() const {
  Bytes sum = 0;
  for (const Pool& each : facts_.pools) sum += &each != &pool() ? each.held + each.claim : 0;
  return sum;
}

Bytes World::growthFor(Bytes weights, Bytes loose) const {
  const Pool& own = pool();
  return std::max<Bytes>(own.weights + weights + wholePages(own.loose() + loose) - own.held, 0);
}

bool World::makeRoom(Bytes weights, Bytes loose) {
  const Bytes growth = growthFor(weights, loose);
  if (growth == 0) return true;
  if (heldByOthers() + pool().held + growth > facts_.limit) return false;
  Bytes onDevice = growth;
  for (const Pool& each : facts_.pools) onDevice += each.held;
  pool().deviceRefused = pool().deviceRefused || onDevice > facts_.device;
  if (onDevice > facts_.device) return false;
  pool().held += growth;
  return true;
}

bool World::trim(Bytes keep) {
  keep = std::max({wholePages(keep), pool().used(), scenario().reserves[self_]});
  if (keep >= pool().held) return false;
  pool().held = keep;
  return true;
}

bool World::charge(int job, Bytes bytes) {
  const JobSpec& spec = facts_.spec(job);
  const Bytes tagged = spec.request.tag == kLimitedTag ? bytes : 0;
  if (pool().tagged + tagged > scenario().tagLimit || !makeRoom(0, bytes)) return false;
  (isPlain(spec) ? pool().buffers : pool().budgets) += bytes;
  pool().tagged += tagged;
  pool().taggedBuffers += isPlain(spec) ? tagged : 0;
  facts_.jobs[job].holds += bytes;
  return true;
}

void World::discharge(int job) {
  const JobSpec& spec = facts_.spec(job);
  const Bytes bytes = facts_.jobs[job].holds;
  const Bytes tagged = spec.request.tag == kLimitedTag ? bytes : 0;
  (isPlain(spec) ? pool().buffers : pool().budgets) -= bytes;
  pool().tagged -= tagged;
  pool().taggedBuffers -= isPlain(spec) ? tagged : 0;
  facts_.jobs[job].holds = 0;
}

}  // namespace vrampool::proof
