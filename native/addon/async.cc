#include "addon/async.h"

#include <memory>
#include <utility>

#include "addon/errors.h"

namespace vrampool::addon {
namespace {

struct Job {
  std::function<void()> work;
  std::function<Napi::Value(Napi::Env)> finish;
  Napi::Promise::Deferred promise;
  napi_async_work handle = nullptr;
  std::exception_ptr failure{};
};

void execute(napi_env /*env*/, void* data) {
  Job& job = *static_cast<Job*>(data);
  try {
    job.work();
  } catch (...) {
    job.failure = std::current_exception();
  }
}

void settle(Napi::Env env, Job& job) {
  Napi::Value result = env.Undefined();
  try {
    if (job.finish) result = job.finish(env);
  } catch (...) {
    if (!job.failure) job.failure = std::current_exception();
  }
  if (job.failure) {
    job.promise.Reject(errorValue(env, job.failure));
  } else {
    job.promise.Resolve(result);
  }
}

void complete(napi_env env, napi_status /*status*/, void* data) {
  const std::unique_ptr<Job> job(static_cast<Job*>(data));
  napi_delete_async_work(env, job->handle);
  try {
    settle(env, *job);
  } catch (const std::exception&) {
    // The thread is being terminated, so nobody waits for the promise.
    return;
  }
}

}  // namespace

Napi::Promise runAsync(Napi::Env env, std::function<void()> work,
                       std::function<Napi::Value(Napi::Env)> finish) {
  auto job = std::make_unique<Job>(
      Job{std::move(work), std::move(finish), Napi::Promise::Deferred::New(env)});
  if (napi_create_async_work(env, nullptr, Napi::String::New(env, "vrampool"), execute, complete,
                             job.get(), &job->handle) != napi_ok ||
      napi_queue_async_work(env, job->handle) != napi_ok) {
    throw Napi::Error::New(env);
  }
  return job.release()->promise.Promise();
}

}  // namespace vrampool::addon
