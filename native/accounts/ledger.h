// Who has how much: totals, peaks and tags.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "alloc/heap/block.h"

namespace vrampool {

/// As a factor, it wraps around to subtract.
constexpr Size kMinus = ~Size{0};

/// It counts the bytes of live buffers that are on the device. The pool's lock guards it.
class Ledger {
 public:
  struct Totals {
    Size requested = 0;
    Size allocated = 0;
    std::uint64_t buffers = 0;

    void add(const Totals& other, Size sign) {
      requested += sign * other.requested;
      allocated += sign * other.allocated;
      buffers += sign * other.buffers;
    }
  };

  /// In allocated bytes, asleep or not.
  struct ModelTotals {
    Size running = 0;
    Size loaded = 0;
    Size state = 0;
    std::uint64_t buffers = 0;

    [[nodiscard]] Size resident() const { return loaded + state; }
  };

  void add(const UseFields& buffer) {
    count(buffer, 1);
    notePeaks();
  }
  void remove(const UseFields& buffer) { count(buffer, kMinus); }

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] Size peakRequested() const { return peakRequested_; }
  [[nodiscard]] Size peakAllocated() const { return std::max(peakAllocated_, recentPeak_); }
  void resetPeaks();
  std::uint32_t startMeter();
  Size stopMeter(std::uint32_t meter) noexcept;
  /// The peak of allocated bytes since the last call, or nothing if the pool was not used.
  std::optional<Size> takeActivity();

  [[nodiscard]] bool hasTag(TagId tag) const { return tag == kNoTag || tag < tags_.size(); }
  /// Throws Error(InvalidArgument) for a tag that it does not have.
  void requireTag(TagId tag) const;
  [[nodiscard]] std::optional<TagId> findTag(const std::string& name) const;
  TagId addTag(const std::string& name);
  [[nodiscard]] const std::vector<std::string>& tagNames() const { return names_; }
  [[nodiscard]] Totals tagTotals(TagId tag) const;
  /// Saved bytes are not in the totals, but a tag's limit must leave room for them. A `sign` of
  /// kMinus brings them back.
  void countSaved(TagId tag, const Totals& part, Size sign) {
    totals_.add(part, -sign);
    if (tag != kNoTag) tags_[tag].add(part, -sign);
    ofModels_[tag].saved += sign * part.allocated;
  }
  /// For bytes that have come back to the device.
  void notePeaks() {
    peakRequested_ = std::max(peakRequested_, totals_.requested);
    recentPeak_ = std::max(recentPeak_, totals_.allocated);
  }
  /// The tag's bytes that stay with models, saved or not.
  [[nodiscard]] Size residentIn(TagId tag) const { return ofModels_[tag].resident; }
  /// What counts against the tag's limit.
  [[nodiscard]] Size heldBy(TagId tag) const { return tags_[tag].allocated + ofModels_[tag].saved; }

  void prepareModel(ModelId model) {
    models_.resize(std::max<std::size_t>(models_.size(), model + 1U));
  }
  void countForModel(const UseFields& buffer, Size sign);
  [[nodiscard]] const ModelTotals& modelTotals(ModelId model) const { return models_[model]; }

 private:
  struct OfModels {
    Size resident = 0;
    Size saved = 0;
  };
  struct Meter {
    Size start;
    Size peak;
  };

  void count(const UseFields& buffer, Size sign) {
    const Totals one{buffer.requested, buffer.allocated(), 1};
    totals_.add(one, sign);
    if (buffer.tag != kNoTag) tags_[buffer.tag].add(one, sign);
    active_ = true;
  }
  void foldRecentPeak() noexcept;

  Totals totals_;
  Size peakRequested_ = 0;
  Size recentPeak_ =
      0;  ///< A hit updates only this peak of allocated bytes, and the others catch up from it.
  bool active_ = false;
  std::vector<Totals> tags_ =
      std::vector<Totals>(1);  ///< By tag. Untagged bytes are what the others leave of the totals.

  std::vector<ModelTotals> models_ = std::vector<ModelTotals>(1);  ///< By model.
  std::vector<OfModels> ofModels_ = std::vector<OfModels>(1);      ///< By tag.
  Size peakAllocated_ = 0;
  Size activityPeak_ = 0;
  std::uint32_t lastMeter_ = 0;
  std::vector<std::string> names_ = std::vector<std::string>(1);
  std::map<std::string, TagId> ids_;
  std::map<std::uint32_t, Meter> meters_;
};

}  // namespace vrampool
