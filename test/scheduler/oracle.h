// Says what could be served, from the facts alone. It shares no code with the scheduler.
#pragma once

#include <array>

#include "scheduler/facts.h"

namespace vrampool::proof {

/// The reasons that there are to refuse a request, as bits.
enum Excuse : std::uint8_t {
  kTooLarge = 1,    ///< It does not fit beside what can never leave.
  kDeviceFull = 2,  ///< A program outside the group has its room.
  kFamily = 4,      ///< It does not fit beside the work that it is nested in.
  kAllWait = 8,     ///< All work waits, and this does not fit beside it.
  kDeadlock = 16,   ///< The same holds for every nested waiter, and this is the youngest.
  kInUse = 32,      ///< Free and idle memory are too little.
  kContended = 64,  ///< Another request or a transfer may be in its way.
};

class Oracle {
 public:
  explicit Oracle(const Facts& facts);

  [[nodiscard]] unsigned excusesOf(int job) const;
  [[nodiscard]] unsigned excusesOf(const Miss& miss) const;
  /// Whether it would fit if all work but that around it ended, and all passing buffers were freed.
  [[nodiscard]] bool couldBeServed(int job) const;
  /// No request of a pool that is alone lacks more room than this.
  [[nodiscard]] Bytes largestLack() const;
  /// For a world in which nothing more will happen: a job that should not be waiting, or kNone.
  [[nodiscard]] int wronglyWaiting() const;

 private:
  /// How firmly memory is held. Each level includes those before it.
  enum Level : std::uint8_t { kPinned, kKept, kBuffers, kBlocked, kWork, kOwned, kLevels };

  void findBlocked();
  void findVictim();
  void add(int member, Level level, Bytes bytes);
  [[nodiscard]] Level levelOf(EvictableId id) const;
  [[nodiscard]] Bytes room(int member, Level level) const;
  [[nodiscard]] Bytes bytesOf(int job) const;
  [[nodiscard]] bool fits(int job, Level level, Bytes less = 0) const;
  [[nodiscard]] bool fitsBesideFamily(int job, Level level) const;
  [[nodiscard]] bool isStuck(int job) const;
  [[nodiscard]] bool couldHelp(int member) const;
  [[nodiscard]] bool isActive(int job) const;

  const Facts& facts_;
  std::set<int> blocked_;
  std::vector<Level> levels_;
  std::vector<std::array<Bytes, kLevels>> held_;
  std::vector<std::array<Bytes, kLevels>> tagged_;
  bool allWait_ = true;
  int victim_ = kNone;  ///< The youngest nested waiter, if none of them can go on.
};

}  // namespace vrampool::proof
