// Defining models, and the answers to their events, for lib/models.
#include "addon/binding.h"
#include "addon/open_pool.h"

namespace vrampool::addon {

const Binding kBinding("models", [](Exports& exports) {
  exports.add("define", [](const PoolRef& open, const std::string& name, Size limit, bool pinned,
                           bool canUnload, const std::string& copyOf) {
    return open->queue().defineModel(open->owner(), {name, limit, pinned, canUnload, copyOf});
  });
  exports.add("name",
              [](const PoolRef& open, ModelId model) { return Models(open->pool()).name(model); });
  exports.add("state", [](const PoolRef& open, ModelId model) {
    return modelStateName(Models(open->pool()).state(model));
  });
  exports.add("holdIfContended", [](const PoolRef& open, ModelId model) {
    AdmissionQueue& queue = open->queue();
    return queue.stats().depth > 0 ? queue.holdModel(open->owner(), model, kNoBudget) : kNoBudget;
  });
  exports.add("repay", [](const PoolRef& open) {
    if (open->pool().overdraft() > 0) open->queue().shrink();
    return open->pool().overdraft();
  });
  exports.add("endLoad", [](const PoolRef& open, ModelId model, bool loaded) {
    open->queue().endLoad(model, loaded);
  });
  exports.add("endUnload",
              [](const PoolRef& open, ModelId model) { open->queue().endUnload(model); });
  exports.add("close", [](const PoolRef& open, ModelId model) { open->queue().closeModel(model); });
});

}  // namespace vrampool::addon
