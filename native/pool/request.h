// What callers ask a pool for, and what they get.
#pragma once

#include <algorithm>
#include <cstdint>

#include "accounts/budget.h"

namespace vrampool {

/// Names a live buffer of one pool. Any value is safe to pass: a stale one gives Error(Freed).
struct Handle {
  std::uint32_t index = 0;  ///< Never 0 for a buffer.
  std::uint32_t generation = 0;
};

/// Names the memory of a captured CUDA graph.
using GraphId = std::uint32_t;
/// That of all captures which were noticed, and not declared.
constexpr GraphId kUndeclaredGraphs = 0;

struct Allocation {
  Handle handle;
  Address address = 0;  ///< 0 for an empty buffer.
  explicit operator bool() const { return handle.index != 0; }
};

struct BufferInfo {
  Handle handle;
  Address address = 0;
  Size bytes = 0;
  TagId tag = kNoTag;
};

struct Request {
  Size bytes = 0;
  StreamId stream = kDefaultStream;
  TagId tag = kNoTag;
  OwnerId owner = kNoOwner;
  BudgetId budget = kNoBudget;
  /// The budget's tag comes first, as it does where the request has none.
  bool tagIsDefault = false;
  /// For a caller that would abort if it were refused: as a last resort, no limit holds.
  bool mayOverdraw = false;
  Source source = Source::Heap;  ///< allocExternal() sets it.
  CallId call = kNoCall;
  /// The caller frees it before its budget ends, so it can lie anywhere in that.
  bool scoped = false;
};

/// A tag or a model that is left out is inherited from the budget that this one is `within`.
struct BudgetRequest {
  Size bytes = 0;
  TagId tag = kNoTag;
  OwnerId owner = kNoOwner;
  BudgetId within = kNoBudget;
  BudgetKind kind = BudgetKind::Admit;
  ModelId model = kNoModel;  ///< For a lease it must be awake, and stay so during the call.
  bool borrows = false;      ///< A lease too may run on the bytes of the work that it is within.
};

struct BudgetFigures {
  Size peak = 0;    ///< The size that its work has needed so far, with what it stranded.
  Size wanted = 0;  ///< If a request was refused, its work needs at least this much.
  Size size = 0;    ///< Of the budget that work inside it could run on.
  Size spare = 0;   ///< The part of that which is unused.
  Size held = 0;    ///< What it keeps from others, beside its model.
  TagId tag = kNoTag;
  ModelId model = kNoModel;
  bool resident = false;
};

/// Rounds a size from outside without wrapping: what is above every limit stays so.
inline Size roundRequest(Size bytes) { return roundUp(std::min(bytes, 2 * kMaxLimit), kAlignment); }

}  // namespace vrampool
