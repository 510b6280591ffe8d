#include "runtime/refusals.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "pool/models.h"

namespace vrampool {
namespace {

using scheduler::Failure;

template <class Make>
std::exception_ptr made(const Make& make) noexcept {
  try {
    return std::make_exception_ptr(make());
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

OutOfMemory explain(Pool& pool, const Submission& submission, Size need, const std::string& why) {
  const scheduler::Request& request = submission.request;
  if (!request.isLease())
    return pool.explainShortage(submission.budgetOf(submission.totalBytes()), why);
  const Models models(pool);
  const std::string name = quote(models.name(request.evictable));
  const std::string rest = why.empty() ? "" : " " + why;
  const BudgetRequest budget =
      submission.budgetOf(request.bytes > 0 ? submission.totalBytes() : need);
  OutOfMemory own =
      pool.explainShortage(budget, "That is the budget of a lease of " + name + "." + rest);
  const Shortage& shortage = own.shortage();
  const bool ownLimit = request.bytes > 0 && shortage.tagLimitBytes + shortage.modelLimitBytes > 0;
  if (ownLimit || models.state(request.evictable) == ModelState::Awake) return own;
  return pool.explainShortage({need}, "The model " + name + " needs at least that much." + rest);
}

std::string whyNoRoom(const Submission& submission, Cause cause) {
  if (cause == Cause::Device)
    return "The device has not had the room for some seconds. A timeout waits longer.";
  if (cause == Cause::Buffers || cause == Cause::Member) {
    return submission.request.parent != 0 ? "All running work waits, and nothing has been freed "
                                            "for some seconds. A timeout waits longer."
                                          : "";
  }
  return submission.request.isLease() ? "No other model can make the room." : "";
}

}  // namespace

const char* causeName(Cause cause) {
  constexpr std::array<const char*, 6> kNames{nullptr,   "transfer", "work",
                                              "buffers", "member",   "device"};
  return kNames.at(static_cast<std::size_t>(cause));
}

std::exception_ptr errorOf(Pool& pool, const Submission& submission,
                           const scheduler::Action& failure, std::size_t queueLimit) noexcept {
  const scheduler::Request& request = submission.request;
  const auto need = static_cast<Size>(failure.bytes);
  switch (failure.failure) {
    case Failure::QueueFull:
      return made([&] {
        const std::string what =
            request.isLease() ? "the model" : formatSize(submission.totalBytes());
        return Error(ErrorCode::QueueFull,
                     "Cannot wait for " + what + ": the queue is at its limit of " +
                         std::to_string(queueLimit) +
                         " requests. Try again later, or raise the limit with setQueueLimit().");
      });
    case Failure::Closed:
      return made([] { return Error(ErrorCode::Closed, "The model is closed."); });
    case Failure::Circular:
      return made([&] {
        return Error(ErrorCode::InvalidArgument,
                     "This call would wait for ever: the model " +
                         quote(Models(pool).name(request.evictable)) +
                         " is held by a lease or a load that is waiting for the call. Make it "
                         "after that has ended.");
      });
    case Failure::Deadlock:
      return made([&] {
        return explain(pool, submission, need,
                       "It was asked for inside work that holds a budget or a model, and no other "
                       "work can make room, so the wait would never end.");
      });
    default:
      return made(
          [&] { return explain(pool, submission, need, whyNoRoom(submission, failure.cause)); });
  }
}

std::exception_ptr shortageOf(Pool& pool, const Submission& submission, Cause cause,
                              const scheduler::State& state, scheduler::Bytes loadNeeds) noexcept {
  const scheduler::Request& request = submission.request;
  if (cause == Cause::Transfer || request.kind > Kind::Lease) return nullptr;
  scheduler::Bytes need = request.bytes;
  if (const auto model = state.evictables.find(request.evictable);
      request.isLease() && model != state.evictables.end()) {
    const scheduler::Evictable& leased = model->second;
    if (leased.phase == scheduler::Phase::Loading) return nullptr;
    const bool unloaded = leased.phase == scheduler::Phase::Unloaded;
    need = state.sizeOf(request) +
           (unloaded ? std::max({leased.loadedBytes, leased.loadNeeds, loadNeeds})
                     : leased.footprint.absent);
  }
  if (need == 0) return nullptr;
  return made([&] { return explain(pool, submission, static_cast<Size>(need), ""); });
}

}  // namespace vrampool
