// What the addon keeps for each Node environment: the main thread, or a worker.
// It is the environment's instance data, so no other file may set that.
#pragma once

#include <napi.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "addon/mailbox.h"
#include "runtime/managed_pool.h"

namespace vrampool::addon {

class OpenPool;

/// Arguments and results of alloc and free, which JavaScript sees as typed arrays: see
/// lib/native/registers.ts. Passing them as values would cost more than the allocator does.
struct Registers {
  double bytes = 0;
  Address address = 0;
  std::uint32_t pool = 0;
  std::uint32_t index = 0;
  std::uint32_t generation = 0;
  std::uint32_t stream = 0;
  std::uint32_t tag = 0;
  std::uint32_t budget = 0;
  std::uint32_t intact = 0;
  std::uint32_t openBudgets = 0;
};

struct Environment {
  /// Creates the environment's state. Comes before every Binding.
  static void install(Napi::Env env);
  static Environment& of(napi_env env) {
    void* data = nullptr;
    napi_get_instance_data(env, &data);
    return *static_cast<Environment*>(data);
  }

  explicit Environment(Napi::Env env);

  Registers registers;
  /// By the id that JavaScript has. A closed pool leaves null, and 0 is never used.
  std::vector<std::shared_ptr<OpenPool>> pools{1};
  /// Owns this environment's buffers, streams and budgets, which go back when it ends.
  OwnerId owner = kNoOwner;
  std::shared_ptr<Mailbox> mailbox;
  Napi::FunctionReference makeError;
  Napi::FunctionReference emitWarning;
};

}  // namespace vrampool::addon
