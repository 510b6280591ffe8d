#include "pool/out_of_memory.h"

#include <algorithm>

#include "base/format.h"

namespace vrampool {
namespace {

std::string count(std::uint64_t number, const std::string& noun) {
  return std::to_string(number) + " " + noun + (number == 1 ? "" : "s");
}

std::string limit(const Shortage& s) {
  const std::string origin = s.limitOrigin.empty() ? "" : " (" + s.limitOrigin + ")";
  const std::string shared = s.group ? ", which the group " + quote(s.group->name) + " shares" : "";
  return "the limit of " + formatSize(s.limitBytes) + origin + shared;
}

Size heldByOthers(const Shortage& s) {
  return s.group ? s.group->reservedBytes - s.group->members.front().reservedBytes : 0;
}

std::string otherMembers(const Shortage& s) {
  constexpr std::size_t kShown = 4;
  if (!s.group || heldByOthers(s) == 0) return {};
  std::vector<MemberStats> others(s.group->members.begin() + 1, s.group->members.end());
  std::stable_sort(others.begin(), others.end(), [](const MemberStats& a, const MemberStats& b) {
    return a.reservedBytes > b.reservedBytes;
  });
  std::string text = " The group's other members hold " + formatSize(heldByOthers(s));
  for (std::size_t i = 0; i < std::min(others.size(), kShown) && others[i].reservedBytes > 0; i++) {
    const MemberStats& member = others[i];
    text += (i == 0 ? ": process " : "; process ") + std::to_string(member.pid) + " has " +
            formatSize(member.reservedBytes);
    if (member.reserveBytes > 0) text += ", with a reserve of " + formatSize(member.reserveBytes);
    if (!member.models.empty() && member.models.front().bytes > 0) {
      text += ", with " + formatSize(member.models.front().bytes) + " in the model " +
              quote(member.models.front().name);
    }
    if (!member.responsive) text += ", and does not answer";
  }
  return text + ".";
}

std::string cause(const Shortage& s) {
  if (s.tagLimitBytes != 0) {
    return "the tag " + quote(s.limitedTag) + " holds " + formatSize(s.tagAllocatedBytes) +
           " of its own limit of " + formatSize(s.tagLimitBytes);
  }
  if (s.modelLimitBytes != 0) {
    return "the model " + quote(s.limitedModel) + " holds " + formatSize(s.modelAllocatedBytes) +
           " of its own limit of " + formatSize(s.modelLimitBytes);
  }
  if (s.reason == ShortageReason::Fragmentation) {
    return "enough is free, but " + formatSize(s.strandedBytes) +
           " is stranded between live buffers; the largest request that fits is " +
           formatSize(s.largestAllocatableBytes);
  }
  if (s.reason == ShortageReason::Limit) {
    return (s.requestedBytes > s.limitBytes ? "that alone exceeds " : "that would exceed ") +
           limit(s);
  }
  if (s.mappingRefused) return "the device has no address space left to join the free pages in";
  return "the device has " + formatSize(s.deviceFreeBytes) + " free of " +
         formatSize(s.deviceTotalBytes);
}

Size heldOutside(const Shortage& s) {
  return excess(s.deviceTotalBytes, s.deviceFreeBytes + s.reservedBytes + heldByOthers(s));
}

std::string largestModels(std::vector<ModelStats> models) {
  constexpr std::size_t kShown = 4;
  std::stable_sort(models.begin(), models.end(), ModelStats::holdsMore);
  std::string text;
  for (std::size_t i = 0; i < std::min(models.size(), kShown); i++) {
    const ModelStats& model = models[i];
    text += (i == 0 ? " Models: " : ", ") + quote(model.name) + " " + modelStateName(model.state);
    if (model.heldBytes() > 0) text += " with " + formatSize(model.heldBytes());
    if (model.leases > 0) text += " and " + count(model.leases, "lease");
  }
  if (models.size() > kShown) text += ", and " + std::to_string(models.size() - kShown) + " more";
  return text.empty() ? text : text + ".";
}

std::string usage(const Shortage& s) {
  std::string text = "The pool holds " + formatSize(s.reservedBytes) + ", with " +
                     formatSize(s.allocatedBytes) + " in " + count(s.liveBuffers, "live buffer");
  const char* separator = ": ";
  for (const TagStats& tag : s.topTags) {
    if (tag.liveBuffers == 0 || (tag.name.empty() && tag.liveBuffers == s.liveBuffers)) continue;
    text += separator + (tag.name.empty() ? "untagged" : quote(tag.name)) + " " +
            formatSize(tag.allocatedBytes);
    separator = ", ";
  }
  text += "." + largestModels(s.models);
  if (s.budgetBytes > 0) text += " Admitted work has " + formatSize(s.budgetBytes) + " set aside.";
  if (s.deferredBytes > 0) text += " Copies in flight keep " + formatSize(s.deferredBytes) + ".";
  text += otherMembers(s);
  if (heldOutside(s) >= kMiB) {
    text += " Other processes and libraries hold " + formatSize(heldOutside(s)) + " of the device.";
  }
  return text;
}

std::string fragmentationAdvice(const Shortage& s) {
  if (s.spareBucketBytes >= s.requestedBytes && 2 * s.spareBucketBytes >= s.strandedBytes) {
    return "Slabs keep " + formatSize(s.spareBucketBytes) +
           " in unused buckets. Lower bucketsPerAlloc (VRAMPOOL_BUCKETS_PER_ALLOC), or set it to "
           "1.";
  }
  if (s.segments && s.pagesAvailable) {
    return "Set the layout (VRAMPOOL_LAYOUT) to pages, which joins scattered free memory.";
  }
  if (s.suggestedPageSize != 0) {
    return "Set pageSize (VRAMPOOL_PAGE_SIZE) to " + std::to_string(s.suggestedPageSize / kMiB) +
           "MiB, with which this request would fit.";
  }
  return "Allocate long-lived buffers before short-lived ones, or give the pool more memory.";
}

// Typed as it is shown, it must still be enough after the pool rounds it down to pages.
std::string sufficientLimit(Size needed, Size pageSize) {
  const Size bytes = roundUp(needed, pageSize);
  const Size unit = bytes < kGiB ? kMiB : bytes < kKiB * kGiB ? kGiB : kKiB * kGiB;
  const Size hundredths = roundUp(bytes * 100, unit) / unit;
  return formatSize(hundredths * unit / 100);
}

std::string advice(const Shortage& s) {
  if (s.tagLimitBytes != 0) return "Free buffers of that tag, or raise its limit.";
  if (s.modelLimitBytes != 0) return "Ask for less, or raise the model's limit.";
  if (s.reason == ShortageReason::Fragmentation) return fragmentationAdvice(s);
  const Size needed = s.requestedBytes + heldByOthers(s) +
                      (s.reserving ? 0 : s.allocatedBytes + s.budgetBytes + s.deferredBytes);
  const std::string less = s.reserving ? "Reserve less"
                           : s.liveBuffers == 0 || s.requestedBytes > s.limitBytes
                               ? "Ask for less"
                               : "Free buffers first";
  if (s.reason == ShortageReason::Limit) {
    if (s.requestedBytes > kMaxLimit) return less + ".";
    const bool mayWait = heldByOthers(s) > 0 && !s.reserving && s.requestedBytes <= s.limitBytes;
    return less + (mayWait ? ", wait with acquire() or admit()" : "") +
           ", or raise the limit to at least " + sufficientLimit(needed, s.pageSize) + ".";
  }
  if (s.mappingRefused)
    return "Raise the process's address space limit, or lower the pool's limit.";
  if (s.requestedBytes > s.deviceTotalBytes || needed > s.deviceTotalBytes) return less + ".";
  return s.reserving ? "Reserve less, or stop what else uses the device."
                     : "Reserve the memory at start-up, before others take it, or stop what else "
                       "uses the device.";
}

std::string explain(const Shortage& s) {
  std::string asked = formatSize(s.requestedBytes);
  if (s.requestedBytes >= kKiB) asked += " (" + std::to_string(s.requestedBytes) + " bytes)";
  return std::string("Out of memory: cannot ") + (s.reserving ? "reserve " : "allocate ") + asked +
         ": " + cause(s) + ".\n" + (s.note.empty() ? "" : s.note + "\n") + usage(s) + "\n" +
         advice(s);
}

}  // namespace

const char* shortageReasonName(ShortageReason reason) {
  if (reason == ShortageReason::Limit) return "limit";
  return reason == ShortageReason::Device ? "device" : "fragmentation";
}

OutOfMemory::OutOfMemory(const Shortage& shortage)
    : Error(ErrorCode::OutOfMemory, explain(shortage)),
      shortage_(std::make_shared<Shortage>(shortage)) {}

}  // namespace vrampool
