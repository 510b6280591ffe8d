#include "addon/errors.h"

#include "addon/environment.h"
#include "addon/values.h"
#include "pool/out_of_memory.h"

namespace vrampool::addon {
namespace {

constexpr const char* kInternal = "ERR_VRAMPOOL_INTERNAL";

Napi::Object shortageValue(Napi::Env env, const Shortage& shortage) {
  std::vector<Fields> topTags;
  topTags.reserve(shortage.topTags.size());
  for (const TagStats& tag : shortage.topTags) {
    topTags.push_back(Fields(env)
                          .set("tag", tag.name)
                          .set("allocatedBytes", tag.allocatedBytes)
                          .set("liveBuffers", tag.liveBuffers));
  }
  return Fields(env)
      .set("reason", shortageReasonName(shortage.reason))
      .set("requestedBytes", shortage.requestedBytes)
      .set("allocatedBytes", shortage.allocatedBytes)
      .set("reservedBytes", shortage.reservedBytes)
      .set("limitBytes", shortage.limitBytes)
      .set("budgetBytes", shortage.budgetBytes)
      .set("deferredBytes", shortage.deferredBytes)
      .set("largestAllocatableBytes", shortage.largestAllocatableBytes)
      .set("strandedBytes", shortage.strandedBytes)
      .setOrNull("pageSize", shortage.suggestedPageSize)
      .set("deviceFreeBytes", shortage.deviceFreeBytes)
      .set("deviceTotalBytes", shortage.deviceTotalBytes)
      .set("liveBuffers", shortage.liveBuffers)
      .set("topTags", topTags)
      .setOrNull("limitedTag", shortage.limitedTag)
      .setOrNull("tagLimitBytes", shortage.tagLimitBytes)
      .setOrNull("limitedModel", shortage.limitedModel)
      .setOrNull("modelLimitBytes", shortage.modelLimitBytes);
}

Napi::Value codedError(Napi::Env env, const char* code, const char* message, Napi::Value details) {
  try {
    return Environment::of(env).makeError.Call(
        {Napi::String::New(env, code), Napi::String::New(env, message), details});
  } catch (const Napi::Error& error) {
    return error.Value();  // Such as the RangeError of a full stack.
  }
}

}  // namespace

Napi::Value errorValue(Napi::Env env, const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Napi::Error& error) {
    return error.Value();
  } catch (const OutOfMemory& error) {
    return codedError(env, errorCodeName(error.code()), error.what(),
                      shortageValue(env, error.shortage()));
  } catch (const Error& error) {
    return codedError(env, errorCodeName(error.code()), error.what(), env.Undefined());
  } catch (const std::bad_alloc&) {
    Shortage shortage;
    shortage.reason = ShortageReason::Device;
    return codedError(env, errorCodeName(ErrorCode::OutOfMemory),
                      "The process is out of host memory.", shortageValue(env, shortage));
  } catch (const std::exception& error) {
    return codedError(env, kInternal, error.what(), env.Undefined());
  }
}

void throwToJs(napi_env env) noexcept {
  try {
    napi_throw(env, errorValue(env, std::current_exception()));
  } catch (...) {
    // The thread is being terminated, or there is no memory for the message.
    napi_throw_error(env, kInternal, "A call failed, and its error could not be made.");
  }
}

}  // namespace vrampool::addon
