#include "addon/environment.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "addon/binding.h"
#include "addon/open_pool.h"
#include "runtime/warnings.h"

namespace vrampool::addon {
namespace {

/// The process's environments. Never destroyed, since threads still warn while it exits.
struct Living {
  std::mutex mutex;
  std::vector<Environment*> oldestFirst;
};

Living& living() {
  static auto* const instance = new Living;
  return *instance;
}

OwnerId unusedOwner(const std::vector<Environment*>& environments) {
  OwnerId owner = kNoOwner + 1;
  const auto uses = [&owner](const Environment* other) { return other->owner == owner; };
  while (std::any_of(environments.begin(), environments.end(), uses)) ++owner;
  return owner;
}

/// To the thread that caused the warning if that runs JavaScript, and else to the oldest that does.
bool postWarning(const std::string& text) {
  const std::lock_guard lock(living().mutex);
  const std::vector<Environment*>& all = living().oldestFirst;
  if (all.empty()) return false;
  const auto own = std::find_if(all.rbegin(), all.rend(),
                                [](const Environment* one) { return one->mailbox->onOwnThread(); });
  return (own != all.rend() ? *own : all.front())->mailbox->post([text](Napi::Env env) {
    Environment::of(env).emitWarning.Call({Napi::String::New(env, text)});
  });
}

void deliverWarning(const std::string& text) {
  if (!postWarning(text)) static_cast<void>(std::fprintf(stderr, "vrampool: %s\n", text.c_str()));
}

void leave(void* data) {
  auto* environment = static_cast<Environment*>(data);
  for (const std::shared_ptr<OpenPool>& pool : environment->pools) {
    if (pool) pool->copies().close();
  }
  environment->mailbox->close();
  for (std::shared_ptr<OpenPool>& pool : environment->pools) {
    if (pool) pool->leave();
    pool.reset();
  }
  const std::lock_guard lock(living().mutex);
  std::vector<Environment*>& all = living().oldestFirst;
  all.erase(std::remove(all.begin(), all.end(), environment), all.end());
}

const Binding kBinding("environment", [](Exports& exports) {
  exports.add("connect", [](Napi::Function makeError, Napi::Function emitWarning, Napi::Env env) {
    Environment::of(env).makeError = Napi::Persistent(makeError);
    Environment::of(env).emitWarning = Napi::Persistent(emitWarning);
  });
});

}  // namespace

Environment::Environment(Napi::Env env) : mailbox(std::make_shared<Mailbox>(env)) {}

void Environment::install(Napi::Env env) {
  static std::once_flag sinkSet;
  std::call_once(sinkSet, [] { setWarningSink(deliverWarning); });

  auto* environment = new Environment(env);
  env.SetInstanceData(environment);
  napi_add_env_cleanup_hook(env, leave, environment);
  const std::lock_guard lock(living().mutex);
  environment->owner = unusedOwner(living().oldestFirst);
  living().oldestFirst.push_back(environment);
}

}  // namespace vrampool::addon
