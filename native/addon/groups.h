// A pool's group, for its statistics.
#pragma once

#include "addon/values.h"
#include "alloc/physical/allotment.h"

namespace vrampool::addon {

void describe(Fields& fields, const GroupStats& group);

}  // namespace vrampool::addon
