// A pool's physical memory. Nothing else creates or releases it.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "alloc/physical/allotment.h"
#include "alloc/physical/driver_operation.h"
#include "alloc/physical/mappings.h"

namespace vrampool {

/// What growth is for. The driver's cost goes by the page, and the waste by its size.
enum class Purpose : std::uint8_t {
  Request,  ///< Someone waits for it, so pages are large unless the pool churns.
  Reserve,  ///< The reserve, whose use is not known yet, so pages are small.
};

/// Where pages go that an arena gives up.
enum class Destination : std::uint8_t {
  Device,
  Store,  ///< They stay the pool's, unmapped, for any arena's next growth.
};

class PageStore {
 public:
  class Order;
  class Return;

  struct Options {
    bool segments;
    Size pageSize;  ///< The smallest.
    bool mixed;     ///< Whether pages may be larger.
  };

  PageStore(Device& device, const Options& options);
  PageStore(const PageStore&) = delete;
  PageStore& operator=(const PageStore&) = delete;
  ~PageStore();

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] bool segments() const { return options_.segments; }
  [[nodiscard]] Size smallestPage() const { return options_.pageSize; }
  /// No page that the store has now is larger.
  [[nodiscard]] Size largestPage() const { return largest_; }
  /// The size of a pool's first page, and so of its largest.
  [[nodiscard]] Size firstPageSize(Size limit) const;
  /// The size for a page that is to follow `planned` more bytes, in a step of `growth` bytes.
  [[nodiscard]] Size nextPageSize(Size limit, Size planned, Size growth, Purpose purpose) const;
  /// The same for a model's arena that has `held` bytes and needs `missing` more.
  [[nodiscard]] Size modelPageSize(Size limit, Size planned, Size held, Size missing) const;
  void noteFree(Size bytes) { churn_ += bytes; }

  [[nodiscard]] Size reserved() const { return reserved_; }
  /// The same with what is on its way from or to the device, which counts against the limit.
  [[nodiscard]] Size committed() const { return reserved_ + unsettled_; }
  /// The free pages: the part of the reserved bytes that no arena has.
  [[nodiscard]] Size freeBytes() const { return freeBytes_; }
  /// The part that is on its way from an arena to the free pages.
  [[nodiscard]] Size arriving() const { return arriving_; }
  /// The part that is on its way from the free pages to an arena.
  [[nodiscard]] Size reused() const { return reused_; }
  /// The part that libraries took for themselves, in whole pages.
  [[nodiscard]] Size external() const { return roundUp(external_, smallestPage()); }
  /// By how much external() would rise with that many more bytes.
  [[nodiscard]] Size costOfExternal(Size bytes) const {
    return roundUp(external_ + bytes, smallestPage()) - external();
  }
  /// `change` wraps around to give back.
  void countExternal(Size change) noexcept;
  [[nodiscard]] Size peak() const { return peak_; }
  void setPeak(Size peak) { peak_ = std::max(peak, reserved_); }

  /// How much more may be ordered. After a refusal, what the device had left acts as a limit too.
  [[nodiscard]] Size room(Size limit) const { return room(limit, refused_ ? deviceFree_ : limit); }
  [[nodiscard]] Size room(Size limit, Size deviceFree) const {
    return std::min(excess(limit + freeBytes_, committed()),
                    roundDown(deviceFree, smallestPage()) + freeBytes_);
  }
  /// What the arenas have above a lowered limit, and must give up before there is any room.
  [[nodiscard]] Size owed(Size limit) const { return excess(committed(), limit + freeBytes_); }
  /// As it was last seen, less what was taken since.
  [[nodiscard]] Size deviceFree() const { return deviceFree_; }
  [[nodiscard]] bool refused() const { return refused_; }
  void forgetRefusal() { refused_ = false; }
  /// Brings deviceFree() up to date.
  std::unique_ptr<DriverOperation> look();

  // In a group. Without one, these change nothing.
  void join(std::shared_ptr<Allotment> group) { group_ = std::move(group); }
  [[nodiscard]] Allotment* group() const { return group_.get(); }
  /// What the other members left the pool, as it was last seen.
  [[nodiscard]] Size ceiling() const { return ceiling_; }
  void lookAtGroup() noexcept;
  /// Must succeed before an order is filled, or `more` is counted as external.
  bool claim(Size more = 0) noexcept;
  /// Tells the group what is committed, with no check.
  void settle() noexcept;
  /// The group keeps this much for the pool, even while that trades its pages.
  void setFloor(Size reserve) noexcept;
  [[nodiscard]] Size floor() const { return floor_; }

  /// Gives up to `most` of the free bytes back to the device. Null if there are none.
  std::unique_ptr<DriverOperation> releaseFreePages(Size most);

  /// For a closing pool.
  void release(const Page& page) const noexcept;

 private:
  class Look;

  Device& device_;
  const Options options_;
  Size reserved_ = 0;
  Size unsettled_ = 0;
  std::list<Page> freePages_;
  Size freeBytes_ = 0;
  Size arriving_ = 0;
  Size reused_ = 0;
  Size external_ = 0;
  Size peak_ = 0;
  Size largest_;
  Size churn_ = 0;  ///< The freed bytes that growth has not made up for.
  Size deviceFree_;
  bool refused_ = false;
  std::shared_ptr<Allotment> group_;
  Size ceiling_ = kMaxLimit;
  Size claimed_ = 0;
  Size floor_ = 0;
};

/// Creates pages for an arena and maps them, all or none. They count against the limit from the
/// start. Free pages come first, and those of other sizes are traded for new ones.
class PageStore::Order : public DriverOperation {
 public:
  /// The pages have no handles yet. Unless execute() follows, the free pages that it takes go back.
  Order(PageStore& store, Mappings pages) noexcept;
  ~Order() override;

  bool execute() override;

 protected:
  [[nodiscard]] bool filled() const { return filled_; }
  [[nodiscard]] const Mappings& pages() const { return pages_; }

 private:
  bool create();

  PageStore& store_;
  Mappings pages_;
  std::list<Page> kept_;
  std::list<Page> traded_;
  Size bytes_ = 0;
  Size taken_ = 0;                  ///< From the free pages.
  std::optional<Size> deviceFree_;  ///< Without this order, if that became known.
  bool tried_ = false;
  bool filled_ = false;
};

/// Gives back pages that have no pending work. They count against the limit until the end.
class PageStore::Return final : public DriverOperation {
 public:
  /// `mappings` has every address at which one of them is still mapped.
  Return(PageStore& store, std::list<Page> pages, Destination to = Destination::Device,
         Mappings mappings = {}) noexcept;
  ~Return() override;

  bool execute() override;

 private:
  PageStore& store_;
  std::list<Page> pages_;
  Destination to_;
  Mappings mappings_;
  Size bytes_ = 0;
};

}  // namespace vrampool
