#include "accounts/ledger.h"

#include <utility>

#include "base/error.h"
#include "base/reserve_one_more.h"

namespace vrampool {

void Ledger::foldRecentPeak() noexcept {
  peakAllocated_ = std::max(peakAllocated_, recentPeak_);
  activityPeak_ = std::max(activityPeak_, recentPeak_);
  for (auto& [id, meter] : meters_) meter.peak = std::max(meter.peak, recentPeak_);
  recentPeak_ = totals_.allocated;
}

void Ledger::resetPeaks() {
  foldRecentPeak();
  peakAllocated_ = totals_.allocated;
  peakRequested_ = totals_.requested;
}

std::uint32_t Ledger::startMeter() {
  foldRecentPeak();
  meters_[++lastMeter_] = {totals_.allocated, totals_.allocated};
  return lastMeter_;
}

Size Ledger::stopMeter(std::uint32_t meter) noexcept {
  foldRecentPeak();
  const auto node = meters_.extract(meter);
  return node ? node.mapped().peak - node.mapped().start : 0;
}

std::optional<Size> Ledger::takeActivity() {
  foldRecentPeak();
  const Size peak = std::exchange(activityPeak_, 0);
  if (!std::exchange(active_, false)) return std::nullopt;
  return peak;
}

std::optional<TagId> Ledger::findTag(const std::string& name) const {
  if (name.empty()) return kNoTag;
  const auto found = ids_.find(name);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

TagId Ledger::addTag(const std::string& name) {
  const auto id = static_cast<TagId>(tags_.size());
  std::string copy = name;
  ofModels_.resize(tags_.size() + 1);
  reserveOneMore(tags_);
  reserveOneMore(names_);
  ids_.emplace(name, id);
  names_.push_back(std::move(copy));
  tags_.emplace_back();
  return id;
}

Ledger::Totals Ledger::tagTotals(TagId tag) const {
  if (tag != kNoTag) return tags_[tag];
  Totals untagged = totals_;
  for (const Totals& tagged : tags_) untagged.add(tagged, kMinus);
  return untagged;
}

void Ledger::countForModel(const UseFields& buffer, Size sign) {
  if (buffer.model == kNoModel) return;
  ModelTotals& totals = models_[buffer.model];
  const Role role = buffer.role;
  Size& sum = role == Role::Running  ? totals.running
              : role == Role::Loaded ? totals.loaded
                                     : totals.state;
  sum += sign * buffer.allocated();
  totals.buffers += sign;
  if (role != Role::Running) ofModels_[buffer.tag].resident += sign * buffer.allocated();
}

void Ledger::requireTag(TagId tag) const {
  if (hasTag(tag)) return;
  throw Error(ErrorCode::InvalidArgument, "This pool has no tag " + std::to_string(tag) + ".");
}

}  // namespace vrampool
