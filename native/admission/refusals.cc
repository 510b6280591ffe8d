#include "admission/refusals.h"

#include "base/format.h"
#include "pool/models.h"

namespace vrampool {
namespace {

template <class Make>
Outcome failureFrom(const Make& make) {
  try {
    return failureOf(std::make_exception_ptr(make()));
  } catch (const std::exception&) {
    return failureOf(std::current_exception());
  }
}

OutOfMemory shortageOf(Pool& pool, const Waiter& waiter, const std::string& why) {
  const BudgetRequest request = waiter.demand.asRequest(waiter.client);
  if (request.model == kNoModel) return pool.explainShortage(request, why);
  const Models models(pool);
  const std::string name = quote(models.name(request.model));
  const std::string rest = why.empty() ? "" : " " + why;
  if (models.state(request.model) == ModelState::Awake) {
    return pool.explainShortage(request, "That is the budget of a lease of " + name + "." + rest);
  }
  return pool.explainShortage({waiter.need.value_or(0)},
                              "The model " + name + " needs at least that much." + rest);
}

}  // namespace

Outcome failureOf(const std::exception_ptr& error) {
  Outcome outcome;
  outcome.error = error;
  return outcome;
}

Outcome queueFull(const Waiter& waiter, std::uint64_t limit) {
  return failureFrom([&] {
    const std::string what = waiter.demand.isLease() ? "the model" : formatSize(waiter.place.bytes);
    return Error(ErrorCode::QueueFull,
                 "Cannot wait for " + what + ": the queue is at its limit of " +
                     std::to_string(limit) +
                     " requests. Try again later, or raise the limit with setQueueLimit().");
  });
}

Outcome timedOut(Pool& pool, const Waiter& first, std::size_t ahead) {
  try {
    const bool lacksRoom = first.waited && first.need != Size{0};
    Outcome outcome =
        failureOf(lacksRoom ? std::make_exception_ptr(shortageOf(pool, first, "")) : nullptr);
    outcome.timedOut = true;
    outcome.waitersAhead = ahead;
    return outcome;
  } catch (const std::exception&) {
    return failureOf(std::current_exception());
  }
}

Outcome noRoomForModel(Pool& pool, const Waiter& lease) {
  return failureFrom([&] { return shortageOf(pool, lease, "No other model can make the room."); });
}

Outcome deadlocked(Pool& pool, const Waiter& waiter) {
  if (waiter.need.value_or(0) > 0 || waiter.place.model == kNoModel) {
    return failureFrom([&] {
      return shortageOf(pool, waiter,
                        "It was asked for inside work that holds a budget or a model, and no other "
                        "work can make room, so the wait would never end.");
    });
  }
  return failureFrom([&] {
    return Error(ErrorCode::InvalidArgument,
                 "This call would wait for ever: the model " +
                     quote(Models(pool).name(waiter.place.model)) +
                     " is held by a lease or a load that is waiting for the call. Make it after "
                     "that has ended.");
  });
}

}  // namespace vrampool
