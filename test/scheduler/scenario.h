// A world to be run: its members, models, requests and faults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scheduler/request.h"

namespace vrampool::proof {

using scheduler::Bytes;
using scheduler::EvictableId;
using scheduler::Kind;
using scheduler::Sizing;
using scheduler::Ticket;

/// In virtual microseconds.
using Time = std::int64_t;
constexpr Time kMs = 1000;

/// Models and limits are whole pages. Budgets and buffers need not be.
constexpr Bytes kPage = 4;
constexpr Bytes wholePages(Bytes bytes) { return (bytes + kPage - 1) / kPage * kPage; }

constexpr int kNone = -1;
/// The one tag that has a limit.
constexpr TagId kLimitedTag = 1;

struct ModelSpec {
  int member = 0;
  Bytes size = 0;
  bool loaded = false;
  Bytes present = 0;  ///< At the start.
  bool pinned = false;
  bool movable = true;
  bool canUnload = false;
  bool store = false;
  bool failsToSave = false;  ///< The first time.
  int priority = 0;
};

/// How a Grant is carried out.
enum class Pace : std::uint8_t {
  AtOnce,
  Late,      ///< Others can take the room first.
  Claiming,  ///< Others see its claim before it has summed theirs.
};

/// A request, and what its caller does with it. A Miss is a plain allocation.
struct JobSpec {
  int member = 0;
  scheduler::Request request;
  Bytes uses = 0;  ///< What a lease allocates, up to a quarter of the limit.
  /// The job that asks for it and waits for its end. Only a hidden request does not say so.
  int within = kNone;
  bool detached = false;  ///< That job does not wait after all.
  int after = kNone;      ///< It is asked for once this job has ended.
  Pace pace = Pace::AtOnce;
  bool kept = false;  ///< Buffers that are never freed.
  Time delay = 0;
  Time runs = kMs;
  Time timeout = 0;
  Time cancelsAfter = 0;
};

struct Fault {
  enum class Type : std::uint8_t {
    Stop,    ///< The member takes no step.
    Kill,    ///< The member ends, and the driver frees its memory.
    Device,  ///< A program outside the group takes all that is free beyond `bytes`.
    Limit,   ///< The limit is `bytes`.
  };
  Type type;
  int member = 0;
  Bytes bytes = 0;
  Time at = 0;
  Time lasts = 0;
};

struct Scenario {
  std::string name;
  Bytes limit = 0;
  Bytes tagLimit = 0;               ///< In each member.
  std::vector<Bytes> reserves;      ///< One for each member.
  bool lateRows = false;            ///< Others can act between a decision and its Publish.
  std::vector<ModelSpec> models{};  ///< The first has the id 1.
  std::vector<JobSpec> jobs{};
  std::vector<Fault> faults{};

  [[nodiscard]] int members() const { return static_cast<int>(reserves.size()); }
  [[nodiscard]] const ModelSpec& model(EvictableId id) const { return models[id - 1]; }
};

}  // namespace vrampool::proof
