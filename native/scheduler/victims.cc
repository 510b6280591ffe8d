#include "scheduler/victims.h"

#include <algorithm>

namespace vrampool::scheduler {
namespace {

bool isWithin(Reach reach, const Candidate& candidate) {
  if (reach != Reach::Idle) return reach == Reach::All;
  return candidate.needsOwner == 0 && !mustBeAwaited(candidate, reach);
}

auto orderOf(const Candidate& candidate, std::uint64_t tick) {
  const auto last = static_cast<std::int64_t>(candidate.last);
  const bool busy = candidate.standing == Standing::Busy;
  const std::int64_t distance =
      std::max<std::int64_t>(candidate.gap, static_cast<std::int64_t>(tick) - last);
  return std::make_tuple(candidate.priority, candidate.standing, busy ? last : -distance, -last,
                         candidate.member, candidate.id);
}

}  // namespace

Bytes sumOf(const std::vector<Candidate>& candidates) {
  Bytes sum = 0;
  for (const Candidate& candidate : candidates) sum += candidate.bytes;
  return sum;
}

bool mustBeAwaited(const Candidate& candidate, Reach reach) {
  return candidate.standing == Standing::Work || candidate.standing == Standing::Busy ||
         (candidate.standing == Standing::Lingering && reach == Reach::All);
}

void sortCandidates(std::vector<Candidate>& candidates, std::uint64_t tick) {
  std::sort(candidates.begin(), candidates.end(), [tick](const Candidate& a, const Candidate& b) {
    return orderOf(a, tick) < orderOf(b, tick);
  });
}

std::vector<Candidate> chooseVictims(std::vector<Candidate> candidates, Bytes lack, Reach reach,
                                     std::uint64_t tick) {
  const auto useless = [&](const Candidate& one) {
    return one.bytes <= 0 || !isWithin(reach, one);
  };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), useless), candidates.end());
  sortCandidates(candidates, tick);

  std::size_t count = 0;
  Bytes gained = 0;
  while (count < candidates.size() && gained < lack) gained += candidates[count++].bytes;
  candidates.resize(count);
  for (auto one = candidates.rbegin(); one != candidates.rend(); ++one) {
    if (gained - one->bytes < lack || one->priority < candidates.back().priority) continue;
    gained -= one->bytes;
    one->bytes = 0;
  }
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), useless), candidates.end());
  if (!candidates.empty() && gained > lack) candidates.back().bytes -= gained - lack;
  return candidates;
}

}  // namespace vrampool::scheduler
