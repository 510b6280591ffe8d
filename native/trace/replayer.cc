#include "trace/replayer.h"

#include <algorithm>
#include <ctime>
#include <utility>

namespace vrampool::trace {
namespace {

std::uint64_t threadNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 +
         static_cast<std::uint64_t>(now.tv_nsec);
}

Size sizeOf(double bytes) {
  constexpr double kMaxSafeInteger = 9007199254740991.0;
  if (bytes >= 0 && bytes <= kMaxSafeInteger) {
    return static_cast<Size>(static_cast<std::int64_t>(bytes));
  }
  throw Error(ErrorCode::InvalidArgument, "A row of the trace has no valid size.");
}

}  // namespace

Replayer::Replayer(Pool& pool, const TraceShape& shape)
    : pool_(pool),
      handles_(shape.buffers),
      models_(pool, shape.models, shape.evicts),
      asRecorded_(shape.asRecorded) {
  while (streams_.size() < shape.streams) streams_.push_back(pool.createStream());
  tags_.reserve(shape.tags.size());
  for (const std::string& name : shape.tags) {
    tags_.push_back(name.empty() ? kNoTag : pool.tag(name));
  }
}

inline Request Replayer::requestOf(const TraceBatch& batch, std::size_t row) const {
  return {sizeOf(batch.bytes[row]), streams_.at(batch.stream[row]), tags_.at(batch.tag[row]),
          kNoOwner, current_};
}

Replayer::Stop Replayer::play(const TraceBatch& batch, std::size_t row, std::size_t end) {
  end = std::min(end, TraceBatch::kRows);
  std::exception_ptr outOfMemory;
  const std::uint64_t firstRow = rows_ - row;
  const std::uint64_t start = threadNanoseconds();
  try {
    for (; row < end && batch.op[row] != TraceOp::Refused; ++row) {
      if (batch.op[row] == TraceOp::Free) {
        pool_.free(std::exchange(handles_.at(batch.buffer[row]), {}));
      } else if (batch.op[row] == TraceOp::Alloc) {
        Handle& handle = handles_.at(batch.buffer[row]);
        handle = pool_.alloc(requestOf(batch, row)).handle;
      } else {
        models_.reach(firstRow + row);
        happen(batch, row);
      }
    }
  } catch (const OutOfMemory&) {
    outOfMemory = std::current_exception();
  }
  nanoseconds_ += threadNanoseconds() - start;
  const bool refusal = row < end && !outOfMemory;
  models_.reach(rows_ = firstRow + row + (refusal ? 1 : 0));
  return {row, outOfMemory};
}

void Replayer::happen(const TraceBatch& batch, std::size_t row) {
  const Size bytes = sizeOf(batch.bytes[row]);
  const std::uint32_t number = batch.buffer[row];
  const auto model = [&]() -> ReplayedModel& { return models_.at(batch.stream[row] - 1U); };
  const auto openOnModel = [&](BudgetKind kind) {
    models_.lease(model(), bytes);
    budgets_.emplace(number, open({bytes, kNoTag, kNoOwner, kNoBudget, kind, model().id}));
  };
  switch (batch.op[row]) {
    case TraceOp::Admit:
      budgets_.emplace(number, open({bytes, tags_.at(batch.tag[row])}));
      break;
    case TraceOp::Lease:
      return openOnModel(BudgetKind::Lease);
    case TraceOp::Resident:
      return openOnModel(BudgetKind::ResidentLease);
    case TraceOp::Load:
      return openOnModel(BudgetKind::Load);
    case TraceOp::For:
      current_ = number == 0 ? kNoBudget : budgets_.at(number);
      break;
    case TraceOp::End:
      if (budgets_.at(number) == current_) current_ = kNoBudget;
      pool_.releaseBudget(budgets_.extract(number).mapped());
      if (batch.stream[row] != 0) model().holds--;
      break;
    case TraceOp::Sleep:
      // A pinned model sleeps only when the program says so.
      if (asRecorded_ || model().pinned) models_.sleep(model(), bytes);
      break;
    case TraceOp::Unload:
      return models_.unload(model());
    case TraceOp::Limit:
      if (asRecorded_) setLimit(bytes);
      break;
    default:
      // A wake waits for its lease: its row can come before that of the sleep that made its room.
      break;
  }
}

BudgetId Replayer::open(const BudgetRequest& request) {
  do {
    if (const BudgetId id = pool_.tryOpenBudget(request)) return id;
  } while (models_.evictFor(request.bytes));
  throw pool_.explainShortage(request);
}

void Replayer::setLimit(Size bytes) {
  pool_.setLimit(std::clamp(bytes, pool_.config().pageSize, pool_.config().limit));
  Models(pool_).releaseSurplus();
}

void Replayer::freeAll() {
  for (Handle& handle : handles_) {
    if (handle.index != 0) pool_.free(std::exchange(handle, {}));
  }
  for (const auto& [number, budget] : std::exchange(budgets_, {})) pool_.releaseBudget(budget);
  current_ = kNoBudget;
  models_.unloadAll();
  if (pool_.limit() != pool_.config().limit) setLimit(kMaxLimit);
}

}  // namespace vrampool::trace
