// Defining models, and the answers to their events, for lib/models.
#include "addon/binding.h"
#include "addon/open_pool.h"
#include "config/text.h"

namespace vrampool::addon {

const Binding kBinding("models", [](Exports& exports) {
  exports.add("define", [](const PoolRef& open, const std::string& name, Size limit, bool pinned,
                           bool canUnload, int priority, const std::optional<std::string>& copyOf) {
    return open->queue().defineModel(
        name, limit, {open->owner(), false, pinned, canUnload, priority}, copyOf.value_or(""));
  });
  exports.add("matches", [](const std::string& pattern, const std::string& name) {
    return config::matches(pattern, name);
  });
  exports.add("name",
              [](const PoolRef& open, ModelId model) { return Models(open->pool()).name(model); });
  exports.add("state", [](const PoolRef& open, ModelId model) {
    return modelStateName(Models(open->pool()).state(model));
  });
  exports.add("repay", [](const PoolRef& open) {
    if (open->pool().overdraft() > 0) open->queue().shrink();
    return open->pool().overdraft();
  });
  exports.add("endLoad", [](const PoolRef& open, ModelId model, bool loaded) {
    open->queue().endLoad(open->owner(), model, loaded);
  });
  exports.add("endUnload", [](const PoolRef& open, ModelId model) {
    open->queue().endUnload(open->owner(), model);
  });
});

}  // namespace vrampool::addon
