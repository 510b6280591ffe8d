// The fast path: alloc and free as bare callbacks, which work on the environment's registers.
#include <algorithm>
#include <cstddef>

#include "addon/binding.h"
#include "addon/open_pool.h"

namespace vrampool::addon {
namespace {

// lib/native/registers.ts has the same layout.
static_assert(offsetof(Registers, address) == 8 && offsetof(Registers, pool) == 16 &&
              offsetof(Registers, intact) == 40 && sizeof(Registers) == 48);

constexpr double kMaxBytes = 9007199254740991.0;

template <Allocation (Pool::*Allocate)(const Request&)>
napi_value allocate(napi_env env, napi_callback_info /*info*/) {
  Environment& environment = Environment::of(env);
  Registers& registers = environment.registers;
  try {
    const double bytes = registers.bytes >= 0 ? std::min(registers.bytes, kMaxBytes) : kMaxBytes;
    // Its highest bit says that the buffer belongs to a scope.
    const auto budget = static_cast<BudgetId>(registers.budget);
    Request request{static_cast<Size>(static_cast<std::int64_t>(bytes)), registers.stream,
                    static_cast<TagId>(registers.tag), environment.owner, budget & kThreadsBudget};
    request.scoped = budget > kThreadsBudget;
    const Allocation allocation =
        (openPoolAt(environment, registers.pool)->pool().*Allocate)(request);
    registers.index = allocation.handle.index;
    registers.generation = allocation.handle.generation;
    registers.address = allocation.address;
  } catch (...) {
    throwToJs(env);
  }
  return nullptr;
}

napi_value release(napi_env env, napi_callback_info /*info*/) {
  Environment& environment = Environment::of(env);
  Registers& registers = environment.registers;
  try {
    Pool& pool = openPoolAt(environment, registers.pool)->pool();
    registers.intact = pool.free({registers.index, registers.generation}) ? 1 : 0;
  } catch (...) {
    throwToJs(env);
  }
  return nullptr;
}

void exportBare(Napi::Object exports, const char* name, napi_callback callback) {
  napi_value function = nullptr;
  if (napi_create_function(exports.Env(), name, NAPI_AUTO_LENGTH, callback, nullptr, &function) !=
      napi_ok) {
    throw Napi::Error::New(exports.Env());
  }
  exports.Set(name, function);
}

// The registers are native memory, so they stay valid whatever JavaScript does to its view.
const Binding kBinding("alloc", [](Exports& exports) {
  const Napi::Env env = exports.Env();
  exports.Set("registers",
              Napi::ArrayBuffer::New(env, &Environment::of(env).registers, sizeof(Registers)));
  exportBare(exports, "alloc", allocate<&Pool::alloc>);
  exportBare(exports, "tryAlloc", allocate<&Pool::tryAlloc>);
  exportBare(exports, "free", release);
});

}  // namespace
}  // namespace vrampool::addon
