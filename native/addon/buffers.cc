// What acts on one buffer, apart from alloc and free.
#include <algorithm>
#include <utility>

#include "addon/async.h"
#include "addon/binding.h"
#include "transfer/copy.h"

namespace vrampool::addon {

void describe(Fields& fields, const Handle& token) {
  fields.set("index", token.index).set("generation", token.generation);
}

namespace {

/// First does the buffer's asynchronous copies on this thread, so that they are not overtaken.
InFlightUse settled(const BufferRef& buffer) {
  buffer.open->copies().drain(buffer.handle);
  return {buffer.open->pool(), buffer.handle};
}

Napi::Promise writeAsync(const BufferRef& to, Size offset, Bytes from, Napi::Env env) {
  return promiseOf(env, [&](Done done) {
    to.open->copies().write(to.handle, offset, from.data, from.size, std::move(done));
  });
}

// JavaScript's own memory is never touched off its thread, where it could be detached at any
// moment.
Napi::Promise readAsync(const BufferRef& from, Size offset, Napi::Object to, Napi::Env env) {
  const Size bytes = fromJs<Bytes>(to).size;
  const Staging staging = allocateStaging(bytes);
  const auto start = [&](Done done) {
    from.open->copies().read(from.handle, offset, staging, bytes, std::move(done));
  };
  const auto view = std::make_shared<Napi::ObjectReference>(Napi::Persistent(to));
  return promiseOf(env, start, [=] {
    const auto host = fromJs<Bytes>(view->Value());
    if (host.size != bytes) {
      throw Error(ErrorCode::InvalidArgument,
                  "The view's ArrayBuffer was detached or shrunk before readAsync could fill it.");
    }
    std::copy_n(staging.get(), bytes, host.data);
    return env.Undefined();
  });
}

const Binding kBinding("buffers", [](Exports& exports) {
  exports.add("write", [](const BufferRef& to, Size offset, Bytes from) {
    writeBuffer(settled(to), offset, from.data, from.size);
  });
  exports.add("read", [](const BufferRef& from, Size offset, Bytes to) {
    readBuffer(settled(from), offset, to.data, to.size);
  });
  exports.add("fill", [](const BufferRef& to, Size offset, Size bytes, std::uint8_t byte) {
    fillBuffer(settled(to), offset, bytes, byte);
  });
  exports.add("copy", [](const BufferRef& to, Size toOffset, const BufferRef& from, Size fromOffset,
                         Size bytes) {
    copyBuffer(settled(to), toOffset, settled(from), fromOffset, bytes);
  });
  exports.add("writeAsync", writeAsync);
  exports.add("readAsync", readAsync);
  exports.add("usedOn", [](const BufferRef& buffer, StreamId stream) {
    buffer.open->pool().usedOn(buffer.handle, stream);
  });
  exports.add("transfer", [](const BufferRef& buffer, std::uint64_t sender) {
    buffer.open->copies().drain(buffer.handle);
    return buffer.open->managed()->transit().send(buffer.handle, sender);
  });
  exports.add("unreceived", [](const PoolRef& open, std::uint64_t sender) {
    return open->managed()->transit().sentBy(sender);
  });
  exports.add("receive", [](const BufferRef& token, Napi::Env env) {
    const BufferInfo buffer =
        token.open->managed()->transit().receive(token.handle, token.open->owner());
    return Fields(env)
        .set("buffer", Allocation{buffer.handle, buffer.address})
        .set("byteLength", buffer.bytes)
        .set("tag", token.open->pool().tagName(buffer.tag));
  });
  exports.add("requireAwake",
              [](const BufferRef& buffer) { buffer.open->pool().requireAwake(buffer.handle); });
});

}  // namespace
}  // namespace vrampool::addon
