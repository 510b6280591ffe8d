#include <map>

#include "addon/binding.h"
#include "addon/open_pool.h"
#include "base/scope_exit.h"
#include "onnx/attach.h"
#include "onnx/pool_allocator.h"

namespace vrampool::addon {
namespace {

/// Longer than any one decode or load that another thread may be in.
constexpr std::chrono::minutes kPatience{5};

/// An ending thread destroys the sessions that it still has, with no call from JavaScript. Cleanup
/// hooks run in reverse order, so this pause begins before that, and it ends with the thread.
void pauseAtThreadEnd(Napi::Env env, int gpu) {
  thread_local std::map<int, std::optional<CapturePause>> pauses;
  const auto [entry, added] = pauses.try_emplace(gpu);
  if (!added) return;
  const napi_cleanup_hook pause = [](void* data) {
    auto& [ordinal, slot] = *static_cast<decltype(pauses)::value_type*>(data);
    slot.emplace(ordinal, kPatience);
  };
  napi_add_env_cleanup_hook(env, pause, &*entry);
}

Napi::Value betweenCaptures(int gpu, Napi::Function call) {
  pauseAtThreadEnd(call.Env(), gpu);
  const CapturePause pause(gpu, kPatience);
  if (!pause.held()) {
    throw Error(ErrorCode::Timeout,
                "Creating or releasing an ONNX session would spoil a graph capture on GPU " +
                    std::to_string(gpu) + ", and a call that may be capturing has not ended.");
  }
  return call.Call({});
}

/// What `call` allocates has this tag. It is a part of the model's load if one is given, and
/// otherwise of the work `within`.
Napi::Value allocateAs(const PoolRef& open, BudgetId within, ModelId model, const std::string& tag,
                       Napi::Function call) {
  Pool& pool = open->pool();
  const BudgetKind kind = model == kNoModel ? BudgetKind::Admit : BudgetKind::Load;
  const BudgetId budget =
      pool.tryOpenBudget({0, pool.tag(tag), open->owner(), within, kind, model});
  const BudgetFinder finder(pool, [budget] { return budget; });
  const ScopeExit end([&] { pool.releaseBudget(budget); });
  return call.Call({});
}

const Binding kBinding("onnx", [](Exports& exports) {
  exports.add("libraryPath", [] { return ort::Runtime::find().path(); });
  exports.add("refusalIn", [](const std::string& text, Napi::Env env) {
    const std::exception_ptr refusal = ort::refusalIn(text);
    return refusal ? toJs(env, refusal) : env.Undefined();
  });
  exports.add("call", [](const PoolRef& open, bool quiet, bool finishes, Napi::Function call) {
    RuntimeCall runtimeCall(open->pool(), quiet);
    const Napi::Value result = call.Call({});
    runtimeCall.finished = finishes;
    return result;
  });
  exports.add("betweenCaptures", betweenCaptures);
  exports.add("allocateAs", allocateAs);
  exports.add("noteThatThreadRebuilds", ort::noteThatThreadRebuilds);
  exports.add("attach", [](const PoolRef& open, const std::optional<std::string>& tag, int level) {
    return ort::attach(open->managed(), tag, level);
  });
});

}  // namespace
}  // namespace vrampool::addon
