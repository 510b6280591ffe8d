// Work that runs off the event loop.
#pragma once

#include <napi.h>

#include <functional>

namespace vrampool::addon {

/// Runs `work` on Node's thread pool, then `finish` on the JavaScript thread, whether or not
/// `work` threw. The promise gives the first exception, as a coded error, or else what `finish`
/// returns. A worker that is terminated waits for `work`, and calls `finish` with JavaScript off.
Napi::Promise runAsync(Napi::Env env, std::function<void()> work,
                       std::function<Napi::Value(Napi::Env)> finish = {});

}  // namespace vrampool::addon
