// Why a request was refused, as figures and as a message.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "pool/stats.h"

namespace vrampool {

enum class ShortageReason : std::uint8_t { Limit, Device, Fragmentation };

/// "limit", "device" or "fragmentation".
const char* shortageReasonName(ShortageReason reason);

struct Shortage : PoolFigures {
  ShortageReason reason = ShortageReason::Limit;
  Size requestedBytes = 0;
  Size strandedBytes = 0;         ///< Free, but in pieces that cannot be joined.
  Size suggestedPageSize = 0;     ///< A smaller page with which the request would fit, or 0.
  std::vector<TagStats> topTags;  ///< The largest first.
  std::string limitedTag;         ///< Set when this tag's own limit refused the request.
  Size tagLimitBytes = 0;
  Size tagAllocatedBytes = 0;
  std::string limitedModel;  ///< The same for a model.
  Size modelLimitBytes = 0;
  Size modelAllocatedBytes = 0;
  std::string note;  ///< A sentence on what the request was for, or why it could not wait.

  // What the advice depends on.
  std::string limitOrigin;
  Size pageSize = kMiB;
  Size spareBucketBytes = 0;
  bool segments = false;
  bool pagesAvailable = false;
  bool mappingRefused = false;
  bool reserving = false;
};

class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const Shortage& shortage);
  [[nodiscard]] const Shortage& shortage() const { return *shortage_; }

 private:
  std::shared_ptr<const Shortage> shortage_;
};

}  // namespace vrampool
