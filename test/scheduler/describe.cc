#include "scheduler/describe.h"

#include <sstream>

namespace vrampool::proof {
namespace {

using scheduler::Action;

/// The word for an enumerator, from the names of all in order.
template <class Enum>
std::string word(Enum value, const char* names) {
  std::istringstream words(names);
  std::string name;
  for (int index = 0; index <= static_cast<int>(value); index++) words >> name;
  return name;
}

/// Nothing for a zero.
template <class Number>
std::string field(const char* name, Number value) {
  if (value == Number{}) return "";
  return std::string(" ") + name +
         (std::is_same_v<Number, bool> ? "" : "=" + std::to_string(value));
}

std::string nameOf(scheduler::TimerKind kind) {
  return word(kind, "Patience GiveUp Probe Turn Linger Poll");
}

std::string describe(const scheduler::Request& request) {
  return word(request.kind, "Buffers Budget Lease Use Sleep Unload Room Miss Reserve") +
         field("ticket", request.ticket) + field("bytes", request.bytes) +
         field("model", request.evictable) + field("tag", request.tag) +
         field("sizing", static_cast<int>(request.sizing)) + field("priority", request.priority) +
         field("parent", request.parent) + field("spare", request.spare) +
         field("hidden", request.hidden) + field("streaming", request.streaming) +
         field("alone", request.alone);
}

std::string describe(const scheduler::Snapshot& memory) {
  std::string text = field("limit", memory.limit) + field("held", memory.held) +
                     field("used", memory.used) + field("work", memory.work) +
                     field("buffers", memory.buffers) + field("acquired", memory.acquired);
  if (memory.obtainable < scheduler::kUnbounded)
    text += " obtainable=" + std::to_string(memory.obtainable);
  for (const scheduler::Footprint& model : memory.models) {
    text += field(("m" + std::to_string(model.id)).c_str(), model.present);
  }
  for (const scheduler::Peer& peer : memory.peers) {
    text += field(("peer" + std::to_string(peer.member)).c_str(), peer.held) +
            field("silent", peer.silent);
  }
  return text;
}

}  // namespace

std::string describe(const Action& action) {
  const std::string name = word(action.type,
                                "Look Grant Fail Evict Restore Load Unload Clear Forget Trim Repay "
                                "ResetTally Publish Ask SetTimer");
  const std::string ticket = " " + std::to_string(action.ticket);
  switch (action.type) {
    case Action::Type::Grant:
    case Action::Type::Ask:
      return name + ticket + field("bytes", action.bytes);
    case Action::Type::Fail:
      return name + ticket + " " +
             word(action.failure, "NoRoom Deadlock Circular TimedOut QueueFull MoveFailed Closed") +
             (action.cause == scheduler::Cause::None
                  ? ""
                  : " " + word(action.cause, "none transfer work buffers member device"));
    case Action::Type::SetTimer:
      return name + " " + nameOf(action.timer) + field("for", action.ticket) +
             field("ms", action.bytes);
    case Action::Type::Restore:
      return name + field("model", action.id) +
             field("bytes", action.bytes % scheduler::kUnbounded);
    default:
      return name + field("model", action.id) +
             (action.bytes == scheduler::kUnbounded ? " all" : field("bytes", action.bytes));
  }
}

std::string describe(const scheduler::Event& event) {
  std::string name =
      word(event.index(),
           "Submit Cancel Expire Release MemoryChanged Changed QueueLimitChanged Granted Refused "
           "Done Failed Trimmed Define Remove Offer OwnerGone Timer");
  if (const auto* submit = std::get_if<scheduler::Submit>(&event))
    return name + " " + describe(submit->request);
  if (const auto* look = std::get_if<scheduler::MemoryChanged>(&event))
    return name + describe(look->snapshot);
  if (const auto* release = std::get_if<scheduler::Release>(&event))
    return name + field("ticket", release->ticket);
  if (const auto* failed = std::get_if<scheduler::Failed>(&event))
    return name + field("need", failed->need);
  return name;
}

std::string describe(const scheduler::Row& row) {
  const scheduler::Holdings& has = row.holdings;
  return field("asOf", row.asOf) + field("asks", row.asks) + field("head", row.head.rank.ticket) +
         field("need", row.head.need) + field("soft", row.softBarrier.ticket) +
         field("hard", row.hardBarrier < scheduler::kLastRank) + field("stuck", row.stuck) +
         field("used", has.used) + field("leaving", has.leaving) + field("idle", has.idle) +
         field("unloadable", has.unloadable) + field("busy", has.busy) + field("work", has.work) +
         field("blocked", has.blocked) + field("buffers", has.buffers) +
         field("pinned", has.pinned) + field("running", has.running) +
         field("transfers", has.transfers);
}

std::string describe(const Task& task) {
  return "member " + std::to_string(task.member) + ": " +
         word(task.type,
              "Submit Allocate End Expire Cancel Try Retry Move Timer Trim Publish Wake Silence "
              "Fault Recover") +
         (task.type == Task::Type::Timer ? " " + nameOf(task.timer) : "") + " " +
         std::to_string(task.subject);
}

std::string describe(const Scenario& scenario) {
  std::ostringstream text;
  text << scenario.name << ":" << field("limit", scenario.limit)
       << field("tagLimit", scenario.tagLimit) << field("members", scenario.members())
       << field("lateRows", scenario.lateRows);
  for (const Bytes reserve : scenario.reserves) text << field("reserve", reserve);
  int index = 1;
  for (const ModelSpec& model : scenario.models) {
    text << "\nmodel " << index++ << field("member", model.member) << field("size", model.size)
         << field("loaded", model.loaded) << field("present", model.present)
         << field("pinned", model.pinned) << field("immovable", !model.movable)
         << field("canUnload", model.canUnload) << field("store", model.store)
         << field("failsToSave", model.failsToSave) << field("priority", model.priority);
  }
  index = 0;
  for (const JobSpec& job : scenario.jobs) {
    text << "\njob " << index++ << " " << describe(job.request) << field("member", job.member)
         << field("uses", job.uses)
         << (job.within != kNone ? " within=" + std::to_string(job.within) : "")
         << (job.after != kNone ? " after=" + std::to_string(job.after) : "")
         << field("detached", job.detached) << field("pace", static_cast<int>(job.pace))
         << field("kept", job.kept) << field("timeout", job.timeout)
         << field("cancels", job.cancelsAfter);
  }
  for (const Fault& fault : scenario.faults) {
    text << "\nfault " << word(fault.type, "Stop Kill Device Limit")
         << field("member", fault.member) << field("bytes", fault.bytes);
  }
  return text.str();
}

}  // namespace vrampool::proof
