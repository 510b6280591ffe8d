#include "group/member.h"

#include <algorithm>
#include <utility>

#include "group/directory.h"

namespace vrampool::group {
namespace {

using std::chrono::milliseconds;

/// The driver may take this long to free a dead member's memory.
constexpr milliseconds kMourning{3000};
/// The longest that an allocation waits, while members go on giving memory back.
constexpr milliseconds kLongestCall{2000};
/// A reserve waits for work to end too: until nothing has come for the first, or for the second.
constexpr milliseconds kReservePatience{2000};
constexpr milliseconds kLongestReserve{10000};
/// A waiter finds out this often whether the members that it counts on still answer.
constexpr milliseconds kQuestionPeriod{100};
/// Views outlast their waiters, so they are dropped when there are more.
constexpr std::size_t kMostViews = 64;

// FNV-1a, since members may come from different builds.
std::uint64_t hashOf(const std::string& text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash | 1;
}

}  // namespace

// The slot counts for nothing until `device` is set, and has its new life by then.
Member::Member(const std::string& group, const std::string& origin, const std::string& device)
    : name_(group),
      deviceName_(device),
      device_(hashOf(device)),
      file_(group, origin, GroupFile::IfMissing::Create),
      index_(file_.occupy()),
      slot_(file_[index_]) {
  const bool died = slot_.device.exchange(0) == device_ && slot_.held > 0;
  slot_.death = died ? now() : 0;
  for (Word* word : {&slot_.held, &slot_.reserve, &slot_.answered, &slot_.cache, &slot_.coming,
                     &slot_.movable, &slot_.questioned}) {
    *word = 0;
  }
  for (SharedAsk& ask : slot_.asks) ask.target = 0;
  slot_.pinnedMiB = 0;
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

Census Member::census() const {
  Census census(Peer::read(slot_, index_));
  forEachOther([&](const Slot& other, std::size_t index) { census.add(Peer::read(other, index)); });
  return census;
}

// The life is read first, so that a newcomer is never taken for the one that it follows.
void Member::lookForDeaths() noexcept {
  forEachOther([&](const Slot& other, std::size_t index) {
    const std::uint64_t life = other.life;
    if (file_.isLocked(index)) return;
    ended_[index] = life;
    if (other.held > 0 && file_.occupies()) slot_.death = now();
  });
}

bool Member::mourns() const noexcept {
  Time latest = slot_.death;
  forEachOther([&](const Slot& other, std::size_t /*index*/) {
    latest = std::max(latest, other.death.load());
  });
  return isWithin(kMourning, latest);
}

void Member::questionAll(bool evenAtReserve) const {
  forEachOther([&](Slot& other, std::size_t /*index*/) {
    if (evenAtReserve || other.held > other.reserve) question(other);
  });
}

void Member::wakeAskers() const {
  forEachOther([](Slot& other, std::size_t /*index*/) {
    if (other.asks[kCall].target + other.asks[kQueue].target > 0) ring(other);
  });
}

// For the pool.

void Member::setLimit(Size bytes) noexcept {
  if (!file_.occupies()) return;
  slot_.limit = bytes;
  questionAll(true);
  question(slot_);
}

// Of two members that claim at once, at least one sees the other's claim.
bool Member::claim(Size total) noexcept {
  const auto fits = [&] {
    const Census members = census();
    return total + members.heldByOthers() <= members.limit();
  };
  if (!file_.occupies() || !fits()) return false;
  const Size before = slot_.held.exchange(total);
  if (fits()) return noteChange(), true;
  slot_.held = before;
  wakeAskers();
  return false;
}

void Member::settle(Size total, Size reserve) noexcept {
  if (!file_.occupies()) return;
  slot_.reserve = reserve;
  const Size before = slot_.held.exchange(total);
  if (total < before) {
    // Giving back is a sign of life.
    if (Time since = slot_.questioned; since != 0) {
      slot_.questioned.compare_exchange_strong(since, now());
    }
    wakeAskers();
    if (slot_.asks[kCall].target > 0) ring(slot_);
  } else if (total > before && census().over() > 0) {
    questionAll();
    ring(slot_);
  }
  noteChange();
}

void Member::noteChange() noexcept {
  if (!changed_.exchange(true)) ring(slot_);
}

void Member::leave() noexcept {
  const std::lock_guard lock(mutex_);
  if (!file_.occupies()) return;
  slot_.held = 0;
  slot_.device = 0;
  file_.vacate();
  wakeAskers();
}

// The lock keeps the store from reaching a slot that leave() has passed on.
void Member::setPinned(Size bytes) noexcept {
  const std::lock_guard lock(mutex_);
  if (file_.occupies()) slot_.pinnedMiB = static_cast<std::uint32_t>(roundUp(bytes, kMiB) / kMiB);
}

Size Member::pinnedByAll() const noexcept {
  Size sum = 0;
  for (std::size_t index = 0, used = file_.used(); index < used; index++) {
    const Size bytes = file_[index].pinnedMiB * kMiB;
    if (bytes > 0 && file_.isLocked(index)) sum += bytes;
  }
  return sum;
}

// Memory that was given up for another member's call is left for that.
Size Member::ceiling() const noexcept {
  if (!file_.occupies()) return 0;
  const Census members = census();
  const Ask& own = members.own.asks[kCall];
  return members.ceiling(std::min(own.target > 0 ? own.rank : ~Rank{0}, lastRank(Urgency::Call)));
}

GroupStats Member::describe() const {
  GroupStats stats{name_, deviceName_};
  MemberStats own = describeMember(slot_);
  own.self = true;
  stats.add(std::move(own));
  forEachOther([&](const Slot& other, std::size_t /*index*/) { stats.add(describeMember(other)); });
  return stats;
}

Ask Member::askFor(Size target, Size obtainable, Rank rank, std::uint64_t flags) const {
  const Size most =
      obtainable < target ? std::max<Size>(census().heldByOthers() + obtainable, 1) : 0;
  return {target, rank, most, flags};
}

// The calls of all threads ask as one.
void Member::publishCalls() {
  Ask all = calls_.empty() ? Ask{} : calls_.front();
  for (const Ask& ask : calls_) {
    all = {std::max(all.target, ask.target), std::min(all.rank, ask.rank),
           std::max(all.most, ask.most), all.flags | ask.flags};
  }
  if (file_.occupies()) all.writeTo(slot_.asks[kCall]);
}

Allotment::Reply Member::ask(const Plea& plea) {
  lookForDeaths();
  const Census members = census();
  Size possible = members.limit();
  for (const Peer& other : members) possible = excess(possible, other.reserve);
  if (!file_.occupies() || plea.target > possible) return {};

  const Rank rank = rankOf(plea.patient ? Urgency::Nested : Urgency::Call,
                           std::chrono::steady_clock::now(), index_);
  const Ask ask = askFor(plea.target, plea.obtainable, rank, plea.patient ? Ask::Models : 0);
  std::unique_lock lock(mutex_);
  const auto call = calls_.insert(calls_.end(), ask);
  publishCalls();
  lock.unlock();
  const std::shared_ptr<void> place(nullptr, [self = shared_from_this(), call](void* /*none*/) {
    const std::lock_guard lock(self->mutex_);
    self->calls_.erase(call);
    self->publishCalls();
    self->wakeAskers();
  });
  return {awaitMemory(ask, plea.patient), place};
}

bool Member::awaitMemory(const Ask& ask, bool patient) {
  const Time asked = now();
  Time progress = asked;
  Time questioned = 0;
  Size least = kMaxLimit;
  for (;;) {
    const std::uint32_t bell = slot_.bell;
    const Census members = census();
    const Size missing = members.shortfall(ask.rank);
    if (missing == 0) return true;
    if (missing < std::exchange(least, std::min(least, missing))) progress = now();

    // An earlier call may give up, and cache that a stream still uses may come free.
    const bool hopeful = members.ahead(ask.rank) != 0 || members.gifts(asked).cache > 0;
    const bool waits =
        !members.allAnswered(asked) ||
        (patient ? isWithin(kReservePatience, progress) : hopeful && isWithin(kPatience, progress));
    if (!waits || !isWithin(patient ? kLongestReserve : kLongestCall, asked)) return false;
    if (!isWithin(kTick, questioned)) {
      questioned = now();
      questionAll();
      const std::lock_guard lock(mutex_);
      publishCalls();
    }
    awaitBell(slot_, bell, kTick);
    lookForDeaths();
  }
}

// For its queue.

Rank Member::rankIn(const Standing& standing) const {
  return rankOf(standing.nested ? Urgency::Nested : Urgency::Ordinary, standing.since, index_);
}

Elsewhere Member::elsewhere(Rank rank) const {
  const Census members = census();
  const Rank ahead = members.ahead(rank);
  const Gift gifts = members.gifts(wishedSince_);
  Elsewhere view;
  view.ceiling = members.ceiling(rank);
  view.held = members.heldByOthers();
  view.anyAhead = ahead != 0;
  view.aheadLacksRoom = ahead != 0 && members.shortfall(ahead) > 0;
  view.anyStuck = std::any_of(members.begin(), members.end(), [](const Peer& other) {
    return (other.asks[kQueue].flags & Ask::Stuck) != 0;
  });
  view.answered = members.allAnswered(wishedSince_ != 0 ? wishedSince_ : ~Time{0});
  if (wishedSince_ != 0) view.offer = {gifts.cache + gifts.coming, gifts.movable, gifts.firstUse};
  return view;
}

Elsewhere Member::look(const Standing& standing) {
  const std::lock_guard lock(mutex_);
  const Rank rank = rankIn(standing);
  return seen_[rank] = elsewhere(rank);
}

void Member::wish(const Wish& wish) noexcept {
  const std::lock_guard lock(mutex_);
  const std::uint64_t flags = (wish.stuck ? Ask::Stuck : 0) | (wish.wantsModels ? Ask::Models : 0);
  const Ask ask =
      wish.target == 0 ? Ask{} : askFor(wish.target, wish.obtainable, rankIn(wish.standing), flags);
  if (ask.target == 0) seen_.clear();
  if (!file_.occupies() || std::exchange(wish_, ask) == ask) return;
  ask.writeTo(slot_.asks[kQueue]);
  wakeAskers();
  if (ask.target == 0) return void(wishedSince_ = 0);
  questionedAt_ = now();
  if (wishedSince_ == 0) wishedSince_ = questionedAt_;
  if (census().shortfall(ask.rank) > 0 || !ask.inLine()) questionAll();
  ring(slot_);
}

// For the agent.

bool Member::refreshWish() {
  const std::lock_guard lock(mutex_);
  if (wish_.target == 0) return false;
  slot_.asks[kQueue].refreshed = now();
  const bool counts = wish_.inLine() && census().shortfall(wish_.rank) > 0;
  if (counts && !isWithin(kQuestionPeriod, questionedAt_)) {
    questionedAt_ = now();
    questionAll();
  }
  return true;
}

bool Member::wishHasNews() {
  const std::lock_guard lock(mutex_);
  const auto holds = [&](const auto& view) { return elsewhere(view.first) == view.second; };
  if (wish_.target == 0) return false;
  if (seen_.size() <= kMostViews && std::all_of(seen_.begin(), seen_.end(), holds)) return false;
  seen_.clear();  // All waiters look again.
  // Whose model goes next may have changed.
  if ((wish_.flags & Ask::Models) != 0) forEachOther([](Slot& other, auto) { ring(other); });
  return true;
}

void Member::answer(const Gift& gift, Time began, std::uint32_t bell) {
  const auto changes = [](Word& word, std::uint64_t value) {
    return word.exchange(value) != value;
  };
  // What leaves one figure has reached the next by then.
  const std::array changed{changes(slot_.cache, gift.cache), changes(slot_.coming, gift.coming),
                           changes(slot_.movable, gift.movable),
                           changes(slot_.firstUse, gift.firstUse)};
  slot_.answered = began;
  const bool owed = slot_.questioned.exchange(0) != 0;
  if (owed && slot_.bell != bell) slot_.questioned = now();  // The next round answers that one.
  if (owed || std::count(changed.begin(), changed.end(), true) > 0) wakeAskers();
}

}  // namespace vrampool::group
