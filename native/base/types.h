// Units and identifiers shared by every layer.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace vrampool {

using Size = std::uint64_t;
using Address = std::uint64_t;

constexpr Size kKiB = 1024;
constexpr Size kMiB = 1024 * kKiB;
constexpr Size kGiB = 1024 * kMiB;

/// Sizes round up to this, and addresses are aligned to it.
constexpr Size kAlignment = 256;
/// The largest limit, and so the largest request that can succeed: 16 TiB.
constexpr Size kMaxLimit = Size{1} << 44;

/// The smallest page of any device.
constexpr Size kMinPageSize = 2 * kMiB;

constexpr Size roundDown(Size value, Size unit) { return value / unit * unit; }
constexpr Size roundUp(Size value, Size unit) { return roundDown(value + unit - 1, unit); }
/// What is left of `value` without `part`, or 0.
constexpr Size excess(Size value, Size part) { return value > part ? value - part : 0; }
/// The power of two at or below `value`, which is not 0.
constexpr Size powerOfTwoIn(Size value) { return Size{1} << (63 - __builtin_clzll(value)); }

/// A driver's own name for a stream. 0 is the default stream.
using StreamHandle = std::uint64_t;

/// A pool's name for a stream. It stops being valid when the stream is closed.
using StreamId = std::uint32_t;
constexpr StreamId kDefaultStream = 0;

using TagId = std::uint16_t;
constexpr TagId kNoTag = 0;

/// Whoever gives a buffer, stream or budget back by ending, such as a worker thread.
using OwnerId = std::uint16_t;
constexpr OwnerId kNoOwner = 0;

/// An id is not used again for two billion budgets, so one that has ended is harmless to name.
using BudgetId = std::uint32_t;
constexpr BudgetId kNoBudget = 0;
/// Draws on whichever budget has room, of those that were admitted for the calling thread.
constexpr BudgetId kThreadsBudget = 0x7fffffff;

using ModelId = std::uint16_t;
constexpr ModelId kNoModel = 0;

/// Receives a warning. It may be called on any thread with a pool locked, so it must not call back.
using WarningSink = std::function<void(const std::string&)>;

}  // namespace vrampool
