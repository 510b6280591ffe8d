// A pool's group, for its statistics and its errors.
#pragma once

#include "addon/values.h"
#include "alloc/physical/allotment.h"

namespace vrampool::addon {

/// Null outside a group.
Napi::Value groupValue(Napi::Env env, const std::optional<GroupStats>& group);

}  // namespace vrampool::addon
