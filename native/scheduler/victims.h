// Who gives way. Waiters, misses, other members and replays all choose here.
#pragma once

#include <vector>

#include "scheduler/snapshot.h"

namespace vrampool::scheduler {

Bytes sumOf(const std::vector<Candidate>& candidates);

/// Whether it gives way only after a wait for work.
bool mustBeAwaited(const Candidate& candidate, Reach reach);

/// Puts the first to go first: by priority, then idle before busy, then the one whose next use is
/// expected last. Busy ones go by their newest lease, which keeps the choice on a model that
/// drains.
void sortCandidates(std::vector<Candidate>& candidates, std::uint64_t tick);

/// The first candidates within reach that are enough, less those that later ones of their priority
/// make unnecessary. Each has the bytes that it is to give. If they are too few, it gives all.
std::vector<Candidate> chooseVictims(std::vector<Candidate> candidates, Bytes lack, Reach reach,
                                     std::uint64_t tick);

}  // namespace vrampool::scheduler
