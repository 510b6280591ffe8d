// Counting memory that a library takes for itself, for lib/pool/external.ts.
#include "addon/binding.h"
#include "addon/open_pool.h"

namespace vrampool::addon {

const Binding kBinding("external", [](Exports& exports) {
  exports.add("take", [](const PoolRef& open, Size bytes, TagId tag, BudgetId budget) {
    return open->pool().allocExternal({bytes, kDefaultStream, tag, open->owner(), budget});
  });
  exports.add("restoreReserve", [](const PoolRef& open) { open->queue().shrink(); });
});

}  // namespace vrampool::addon
