#include "group/member.h"

#include <utility>

#include "base/format.h"

namespace vrampool::group {
namespace {

/// The driver may take this long to free a dead member's memory.
constexpr std::chrono::seconds kMourning{3};

// FNV-1a, since members may come from different builds.
std::uint64_t hashOf(const std::string& text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash | 1;
}

/// So that no sum wraps around, whatever the file holds.
Size sizeIn(const Word& word) { return std::min(word.load(), 2 * kMaxLimit); }
scheduler::Bytes bytesIn(const Word& word) { return static_cast<scheduler::Bytes>(sizeIn(word)); }

/// No group counts this far, so such a value is what dead members have left.
void repair(Word& counter) {
  std::uint64_t value = counter;
  if (value >= scheduler::workOf(0) / 2) counter.compare_exchange_strong(value, 0);
}

}  // namespace

// The slot counts for nothing until `device` is set, and has its new life by then.
Member::Member(const std::string& group, const std::string& origin, const std::string& device)
    : name_(group),
      deviceName_(device),
      device_(hashOf(device)),
      file_(group, origin, GroupFile::IfMissing::Create),
      index_(file_.occupy()),
      slot_(file_[index_]),
      deaths_(file_.contents().deaths) {
  if (slot_.device.exchange(0) == device_ && slot_.held > 0) file_.contents().deaths++;
  for (Word* counter : {&counters().tickets, &counters().grants, &counters().ticks})
    repair(*counter);
  slot_.held = slot_.reserve = slot_.pinned = 0;
  slot_.setRow({});
  slot_.answered = slot_.asked.load();
  slot_.limit = kMaxLimit;
  slot_.life = std::max<std::uint64_t>(slot_.life + 1, 1);
  introduce(slot_, device);
  slot_.device = device_;
  lookForDeaths();
}

template <class Use>
void Member::forEachOther(const Use& use) const {
  for (std::size_t index = 0, used = file_.used(); index < used; index++) {
    Slot& other = file_[index];
    if (index != index_ && other.device == device_ && other.life != ended_[index])
      use(other, index);
  }
}

Member::Sums Member::sums() const {
  Sums sums{sizeIn(slot_.limit)};
  forEachOther([&](const Slot& other, std::size_t /*index*/) {
    sums.limit = std::min(sums.limit, sizeIn(other.limit));
    sums.others += sizeIn(other.held);
  });
  return sums;
}

// The life is read first, so that a newcomer is never taken for the one that it follows.
bool Member::hasDied(std::size_t index) noexcept {
  const Slot& other = file_[index];
  const std::uint64_t life = other.life;
  if (file_.isLocked(index)) return false;
  ended_[index] = life;
  if (other.held > 0) file_.contents().deaths++;
  return true;
}

void Member::lookForDeaths(bool all) noexcept {
  forEachOther([&](const Slot& other, std::size_t index) {
    if (all || other.held > 0 || other.contends != 0) hasDied(index);
  });
}

bool Member::mourns() {
  const std::uint64_t deaths = file_.contents().deaths;
  if (std::exchange(deaths_, deaths) != deaths) mournsUntil_ = Clock::now() + kMourning;
  return Clock::now() < mournsUntil_;
}

void Member::askAll() const {
  forEachOther([](Slot& other, std::size_t /*index*/) { other.ask(); });
  slot_.ask();
}

// For the pool.

void Member::setLimit(Size bytes) noexcept {
  if (!file_.occupies()) return;
  slot_.limit = bytes;
  forEachOther([](Slot& other, std::size_t /*index*/) { other.listWanted = 1; });
  slot_.listWanted = 1;
  askAll();
}

// Of two members that claim at once, at least one sees the other's claim.
bool Member::claim(Size total) noexcept {
  const auto fits = [&] {
    const Sums all = sums();
    return total + all.others <= all.limit;
  };
  if (!file_.occupies() || !fits()) return false;
  const Size before = slot_.held.exchange(total);
  if (fits()) return noteChange(), true;
  slot_.held = before;
  return false;
}

void Member::settle(Size total, Size reserve) noexcept {
  if (!file_.occupies()) return;
  slot_.reserve = reserve;
  const Size before = slot_.held.exchange(total);
  if (total < before && contended()) slot_.ask();
  if (const Sums all = sums(); total > before && total + all.others > all.limit) askAll();
  noteChange();
}

void Member::noteChange() noexcept {
  if (!changed_.exchange(true)) slot_.futex.wake();
}

void Member::leave() noexcept {
  const std::lock_guard lock(mutex_);
  if (!file_.occupies()) return;
  slot_.held = 0;
  slot_.device = 0;
  file_.vacate();
  forEachOther([](Slot& other, std::size_t /*index*/) {
    if (other.contends != 0) other.ask();
  });
}

void Member::setPinned(Size bytes) noexcept {
  const std::lock_guard lock(mutex_);
  if (file_.occupies()) slot_.pinned = bytes;
}

Size Member::pinnedByAll() const noexcept {
  Size sum = 0;
  for (std::size_t index = 0, used = file_.used(); index < used; index++) {
    const Size bytes = sizeIn(file_[index].pinned);
    if (bytes > 0 && file_.isLocked(index)) sum += bytes;
  }
  return sum;
}

Size Member::ceiling() const noexcept {
  if (!file_.occupies()) return 0;
  const Sums all = sums();
  return std::max(sizeIn(slot_.reserve), excess(all.limit, all.others));
}

GroupStats Member::describe() const {
  GroupStats stats{name_, deviceName_};
  MemberStats own = describeMember(slot_);
  own.self = true;
  stats.add(std::move(own));
  forEachOther([&](const Slot& other, std::size_t /*index*/) { stats.add(describeMember(other)); });
  return stats;
}

// For the queue.

bool Member::contended() const {
  bool any = false;
  forEachOther([&](const Slot& other, std::size_t /*index*/) {
    any = any || (other.contends != 0 && !other.silent());
  });
  if (any) return true;
  const Sums all = sums();
  return slot_.held + all.others > all.limit;
}

// Each member times another's silence on its own steady clock, so no two clocks need agree.
void Member::readPeers(std::vector<scheduler::Peer>& peers) {
  peers.clear();
  forEachOther([&](Slot& other, std::size_t index) {
    Debt& debt = debts_[index];
    const std::uint64_t answered = other.answered;
    if (!other.owes() || std::exchange(debt.answered, answered) != answered) debt.since.reset();
    if (other.owes()) {
      if (debt.since && hasDied(index)) return;
      if (!debt.since) debt.since = Clock::now();
      if (Clock::now() - *debt.since >= kSilence) other.silentAfter = answered + 1;
    }
    if (other.held == 0 && other.contends == 0 && other.limit >= slot_.limit) return;
    // The row is read first, so that growth since it was made shows.
    const scheduler::Row row = other.row();
    peers.push_back({static_cast<std::uint16_t>(index), bytesIn(other.held), bytesIn(other.limit),
                     bytesIn(other.reserve), other.silent(), row});
  });
}

void Member::publish(const scheduler::Row& row) {
  const std::lock_guard lock(mutex_);
  if (!file_.occupies()) return;
  slot_.setRow(row);
  slot_.answered = answering_;
}

void Member::show(Listing listing) {
  const std::lock_guard lock(mutex_);
  if (!file_.occupies()) return;
  writeListing(slot_, std::move(listing));
  slot_.listWanted = 0;
}

std::vector<std::string> Member::warnings() const {
  std::vector<std::string> warnings;
  const std::string group = "the group " + quote(name_);
  const Size lowest = limit();
  Size highest = slot_.limit;
  forEachOther([&](const Slot& other, std::size_t /*index*/) {
    // One that is just joining has none yet.
    if (const Size limit = other.limit; limit < kMaxLimit) highest = std::max(highest, limit);
  });
  if (highest != lowest) {
    warnings.push_back("The members of " + group + " have limits from " + formatSize(lowest) +
                       " to " + formatSize(highest) +
                       ". The lowest holds for all of them while its member lives.");
  }
  if (file_.unlinked()) {
    warnings.push_back("The file of " + group + " has been removed, so processes that start from " +
                       "now on do not share this one's limit. Restart all members.");
  }
  return warnings;
}

}  // namespace vrampool::group
