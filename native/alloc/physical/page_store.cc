#include "alloc/physical/page_store.h"

#include <utility>

#include "base/scope_exit.h"

namespace vrampool {
namespace {

constexpr Size kLargestPage = 64 * kMiB;
/// A page is at most this share of the limit, and of what is left below it.
constexpr Size kPagesInLimit = 256;
constexpr Size kPagesLeft = 32;
/// Memory that will be cut up again and again gets smaller pages, since each free block strands
/// parts of two. One large request still takes few of them, since each costs driver calls.
constexpr Size kSmallPagesInLimit = 8192;
constexpr Size kSmallPagesInGrowth = 64;
constexpr Size kLargestSmallPage = 16 * kMiB;
/// A pool churns once its frees are ahead of this many times its growth by a share of the limit.
/// Loading weights stays below that, and serving passes it within its first requests.
constexpr Size kFreesPerGrowth = 2;
constexpr Size kChurnShare = 16;
/// A model's last page may go unused by this share of the model.
constexpr Size kModelPages = 64;
/// From this many pages on, it is cheaper to ask the device for its free memory than to find out.
constexpr std::size_t kPagesWorthAsking = 16;

}  // namespace

class PageStore::Look final : public DriverOperation {
 public:
  explicit Look(PageStore& store) : store_(store) {}
  ~Look() override { store_.deviceFree_ = free_.value_or(store_.deviceFree_); }

  bool execute() override { return (free_ = store_.device_.freeBytes()).has_value(); }
  [[nodiscard]] bool claimsMemory() const override { return false; }

 private:
  PageStore& store_;
  std::optional<Size> free_;
};

// Asking here also creates a GPU's context, which must not happen under the lock.
PageStore::PageStore(Device& device, const Options& options)
    : device_(device),
      options_(options),
      largest_(options.pageSize),
      deviceFree_(device.freeBytes()) {}

PageStore::~PageStore() {
  for (const Page& page : freePages_) release(page);
  if (group_) group_->leave();
}

Size PageStore::firstPageSize(Size limit) const {
  if (!options_.mixed) return smallestPage();
  return powerOfTwoIn(std::max(std::min(limit / kPagesInLimit, kLargestPage), smallestPage()));
}

Size PageStore::nextPageSize(Size limit, Size planned, Size growth, Purpose purpose) const {
  Size size =
      std::min(firstPageSize(limit), excess(room(limit, deviceFree_), planned) / kPagesLeft);
  const bool churns = excess(churn_, kFreesPerGrowth * planned) > limit / kChurnShare;
  if (churns || purpose == Purpose::Reserve) {
    const Size small = std::max(limit / kSmallPagesInLimit, growth / kSmallPagesInGrowth);
    size = std::min({size, small, kLargestSmallPage});
  }
  return powerOfTwoIn(std::max(size, smallestPage()));
}

// Weights are seldom freed, and each of their pages costs driver calls at every sleep and wake.
Size PageStore::modelPageSize(Size limit, Size planned, Size held, Size missing) const {
  if (!options_.mixed) return smallestPage();
  const Size size = std::max(missing, (held + planned) / kModelPages);
  const Size left = excess(room(limit, deviceFree_), planned);
  return powerOfTwoIn(std::max(std::min({size, left, kLargestPage}), smallestPage()));
}

std::unique_ptr<DriverOperation> PageStore::releaseFreePages(Size most) {
  Size bytes = 0;
  auto end = freePages_.begin();
  while (end != freePages_.end() && bytes + end->size <= most) bytes += end++->size;
  if (bytes == 0) return nullptr;
  auto operation = std::make_unique<Return>(*this, std::list<Page>(freePages_.begin(), end));
  freePages_.erase(freePages_.begin(), end);
  freeBytes_ -= bytes;
  return operation;
}

void PageStore::countExternal(Size change) noexcept {
  reserved_ += costOfExternal(change);
  external_ += change;
  setPeak(peak_);
  settle();
}

void PageStore::lookAtGroup() noexcept {
  if (group_) ceiling_ = roundDown(group_->ceiling(), smallestPage());
}

bool PageStore::claim(Size more) noexcept {
  const Size total = committed() + more;
  if (!group_ || total <= claimed_) return true;
  if (!group_->claim(total)) return lookAtGroup(), false;
  claimed_ = total;
  return true;
}

void PageStore::settle() noexcept {
  const Size total = std::max(committed(), floor_);
  if (group_ && total != claimed_) group_->settle(claimed_ = total, floor_);
}

void PageStore::setFloor(Size reserve) noexcept {
  floor_ = reserve;
  if (group_) group_->settle(claimed_ = std::max(committed(), floor_), floor_);
}

std::unique_ptr<DriverOperation> PageStore::look() { return std::make_unique<Look>(*this); }

void PageStore::release(const Page& page) const noexcept {
  if (page.handle == 0) return;
  if (segments()) return device_.freeSegment(page.handle, page.size);
  device_.releasePage(page.handle, page.size);
}

PageStore::Order::Order(PageStore& store, Mappings pages) noexcept
    : store_(store), pages_(std::move(pages)) {
  std::list<Page>& freePages = store_.freePages_;
  for (Mapping& mapping : pages_) {
    Page& page = mapping.page;
    bytes_ += page.size;
    const auto same = std::find_if(freePages.begin(), freePages.end(),
                                   [&](const Page& other) { return other.size == page.size; });
    if (same == freePages.end()) continue;
    page = *same;
    taken_ += page.size;
    kept_.splice(kept_.end(), freePages, same);
  }
  while (taken_ < bytes_ && !freePages.empty()) {
    taken_ += freePages.front().size;
    traded_.splice(traded_.end(), freePages, freePages.begin());
  }
  store_.freeBytes_ -= taken_;
  store_.reused_ += taken_;
  store_.unsettled_ += excess(bytes_, taken_);
}

bool PageStore::Order::execute() {
  tried_ = true;
  for (const Page& page : traded_) store_.release(page);
  const ScopeExit undo([&] {
    if (filled_) return;
    for (const auto& [address, page] : pages_) store_.release(page);
  });
  // A segment comes with its own address.
  filled_ = create() && (store_.segments() || mapAll(store_.device_, pages_));
  if (filled_) return true;
  // A refusal to map says no more than that these pages are too many.
  deviceFree_ = std::min(deviceFree_.value_or(bytes_), bytes_ - store_.smallestPage());
  return false;
}

bool PageStore::Order::create() {
  Device& device = store_.device_;
  if (pages_.size() >= kPagesWorthAsking && taken_ == 0) {
    deviceFree_ = device.freeBytes();
    if (*deviceFree_ < bytes_) return false;
  }
  Size tried = 0;
  for (auto& [address, page] : pages_) {
    tried += page.size;
    if (page.handle != 0) continue;
    const auto handle =
        store_.segments() ? device.allocSegment(page.size) : device.createPage(page.size);
    if (!handle) {
      deviceFree_ = tried - store_.smallestPage();
      return false;
    }
    page.handle = *handle;
  }
  return true;
}

PageStore::Order::~Order() {
  store_.unsettled_ -= excess(bytes_, taken_);
  store_.reused_ -= taken_;
  if (!tried_) {
    store_.freePages_.splice(store_.freePages_.end(), kept_);
    store_.freePages_.splice(store_.freePages_.end(), traded_);
    store_.freeBytes_ += taken_;
    return;
  }
  store_.reserved_ -= taken_;
  store_.deviceFree_ = deviceFree_.value_or(store_.deviceFree_ + taken_);
  if (!filled_) {
    store_.refused_ = store_.refused_ || deviceFree_.value_or(bytes_) < bytes_;
    return;
  }
  store_.deviceFree_ = excess(store_.deviceFree_, bytes_);
  store_.reserved_ += bytes_;
  store_.churn_ = excess(store_.churn_, kFreesPerGrowth * bytes_);
  store_.setPeak(store_.peak_);
  if (store_.segments()) return;
  for (const auto& [address, page] : pages_) store_.largest_ = std::max(store_.largest_, page.size);
}

PageStore::Return::Return(PageStore& store, std::list<Page> pages, Destination to,
                          Mappings mappings) noexcept
    : store_(store), pages_(std::move(pages)), to_(to), mappings_(std::move(mappings)) {
  for (const Page& page : pages_) bytes_ += page.size;
  if (to_ == Destination::Store) {
    store_.arriving_ += bytes_;
    return;
  }
  store_.reserved_ -= bytes_;
  store_.unsettled_ += bytes_;
}

bool PageStore::Return::execute() {
  unmapAll(store_.device_, mappings_);
  if (to_ == Destination::Store) return true;
  for (const Page& page : pages_) store_.release(page);
  return true;
}

PageStore::Return::~Return() {
  if (to_ == Destination::Store) {
    store_.freePages_.splice(store_.freePages_.end(), pages_);
    store_.freeBytes_ += bytes_;
    store_.arriving_ -= bytes_;
    return;
  }
  store_.unsettled_ -= bytes_;
  store_.deviceFree_ += bytes_;
  store_.refused_ = false;
}

}  // namespace vrampool
