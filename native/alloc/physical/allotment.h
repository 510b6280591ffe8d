// A pool's part of a limit that it shares with the other members of a group.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/types.h"

namespace vrampool {

struct MemberStats {
  struct Model {
    std::string name;
    const char* state = "";
    Size bytes = 0;  ///< On the device.
  };
  std::uint64_t pid = 0;  ///< As its own container numbers it.
  bool self = false;
  bool responsive = true;
  Size reservedBytes = 0;
  Size reserveBytes = 0;
  Size limitBytes = 0;
  Size keptBytes = 0;     ///< What it could not give up, as it last said.
  Size waitingBytes = 0;  ///< How much more it is asking for.
  std::vector<Model> models;
};

struct GroupStats {
  std::string name;
  std::string device;
  Size limitBytes = kMaxLimit;  ///< The lowest.
  Size reservedBytes = 0;
  std::vector<MemberStats> members{};

  void add(MemberStats member) {
    limitBytes = std::min(limitBytes, member.limitBytes);
    reservedBytes += member.reservedBytes;
    members.push_back(std::move(member));
  }
};

/// No cache hit calls it.
class Allotment {
 public:
  virtual ~Allotment() = default;

  // With the pool's lock.
  virtual void setLimit(Size bytes) noexcept = 0;
  /// Comes before the pool may hold `total`. False if all members would then be above the limit.
  virtual bool claim(Size total) noexcept = 0;
  /// The pool holds this much, whatever the limit, and gives up nothing below `reserve`.
  virtual void settle(Size total, Size reserve) noexcept = 0;
  /// What others are shown of the pool is out of date.
  virtual void noteChange() noexcept = 0;
  /// The pool has given everything back.
  virtual void leave() noexcept = 0;
  /// The lowest of the members'.
  [[nodiscard]] virtual Size limit() const noexcept = 0;
  /// The most that the pool could claim now.
  [[nodiscard]] virtual Size ceiling() const noexcept = 0;
  /// This member comes first.
  [[nodiscard]] virtual GroupStats describe() const = 0;

  // Without it.
  /// Until then, a dead member counts as it did.
  virtual void lookForDeaths() noexcept = 0;
  /// Publishes how much RAM the pool has pinned for sleeping models.
  virtual void setPinned(Size bytes) noexcept = 0;
  /// The sum of that over the living members on every device, since they share one host.
  [[nodiscard]] virtual Size pinnedByAll() const noexcept = 0;
};

}  // namespace vrampool
