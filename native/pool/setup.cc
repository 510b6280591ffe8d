#include "pool/setup.h"

#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace vrampool {
namespace {

bool isPowerOfTwo(Size value) { return (value & (value - 1)) == 0; }

/// Why the device's pages cannot be used, or nothing if they can.
std::string problemWith(const PageSupport& support, Size pageSize) {
  if (support.granularity == 0) return support.problem.empty() ? "no support" : support.problem;
  if (pageSize % support.granularity != 0) {
    throw Error(ErrorCode::Config, "pageSize " + formatSize(pageSize) +
                                       " is not a multiple of the device's smallest page, " +
                                       formatSize(support.granularity) + ".");
  }
  if (isPowerOfTwo(support.granularity)) return {};
  return "its smallest page, " + formatSize(support.granularity) + ", is not a power of two";
}

}  // namespace

Setup::Setup(Device& device, const PoolConfig& asked, WarningSink warn)
    : config_(asked),
      info_(device.info()),
      warn_(std::move(warn)),
      askedLimit_(asked.limit != 0 ? asked.limit : ~Size{0}) {
  if (asked.pageSize != 0 && (!isPowerOfTwo(asked.pageSize) || asked.pageSize < kMinPageSize ||
                              asked.pageSize > kMaxPageSize)) {
    throw Error(ErrorCode::Config, "pageSize must be a power of two from 2 MiB to 1 GiB, not " +
                                       formatSize(asked.pageSize) + ".");
  }
  if (asked.bucketsPerAlloc == 0 || asked.bucketsPerAlloc > kMaxBucketsPerAlloc) {
    throw Error(ErrorCode::Config, "bucketsPerAlloc must be from 1 to " +
                                       std::to_string(kMaxBucketsPerAlloc) + ", not " +
                                       std::to_string(asked.bucketsPerAlloc) + ".");
  }
  if (!asked.deviceWaits) device.forbidFences();
}

void Setup::resolve(Layout layout, Size pageSize) {
  const Size limit = std::min(askedLimit_, largestLimit());
  config_.layout = layout;
  config_.pageSize = pageSize;
  config_.limit = roundDown(limit, pageSize);
  if (config_.limit != 0) return;
  const std::string origin = config_.limitOrigin.empty() ? "" : " (" + config_.limitOrigin + ")";
  throw Error(ErrorCode::Config, "The limit of " + formatSize(limit) + origin +
                                     " is less than one page of " + formatSize(pageSize) +
                                     ". Raise the limit.");
}

void Setup::open(Device& device, const std::function<void(bool mixedPages)>& openParts) {
  const Layout layout = config_.layout;
  const Size pageSize = config_.pageSize;
  if (layout != Layout::Segments) {
    const PageSupport support = device.probePages();
    std::string problem = problemWith(support, pageSize);
    if (problem.empty()) {
      const Size least = std::max(kMinPageSize, support.granularity);
      resolve(Layout::Pages, std::max(pageSize, least));
      try {
        // The host's cost goes by the byte, so larger pages would only waste more.
        openParts(pageSize == 0 && info_.backend != Backend::Host);
        leastPageSize_ = least;
        return;
      } catch (const Error& error) {
        device.requireHealthy();
        problem = error.what();
      }
    }
    if (layout == Layout::Pages) {
      throw Error(ErrorCode::Driver, "The pages layout does not work on this device: " + problem +
                                         ". Set the layout to auto or segments.");
    }
    pagesFailed_ = true;
    warn("Virtual memory does not work on this device (" + problem +
         "), so the pool uses segments and cannot join scattered free memory.");
  }
  resolve(Layout::Segments, std::max(pageSize, kMinPageSize));
  openParts(false);
}

}  // namespace vrampool
