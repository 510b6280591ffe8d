// Carries what happens in a pool, on any thread, to one environment's JavaScript.
#pragma once

#include <napi.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "addon/mailbox.h"
#include "pool/observers.h"

namespace vrampool::addon {

/// Calls the methods of a `PoolListener` (lib/native/pools.ts) in a later turn of the event loop.
class PoolEvents : public Listener, public std::enable_shared_from_this<PoolEvents> {
 public:
  explicit PoolEvents(std::shared_ptr<Mailbox> mailbox) : mailbox_(std::move(mailbox)) {}

  void setListener(Napi::Object listener) { listener_ = Napi::Persistent(listener); }

  void onGrow(Size bytes, Size reservedBytes) noexcept override;
  void onOutOfMemory(const OutOfMemory& error) noexcept override;
  void wakeQueue() noexcept;

 private:
  struct Event {
    Size grownBytes = 0;
    Size reservedBytes = 0;
    std::optional<OutOfMemory> error;
  };

  void add(const Event& event) noexcept;
  void schedule() noexcept;
  void deliver(Napi::Env env);
  void call(const char* method, const std::initializer_list<napi_value>& arguments);

  std::shared_ptr<Mailbox> mailbox_;
  Napi::ObjectReference listener_;
  std::mutex mutex_;
  std::vector<Event> events_;
  bool queueWoken_ = false;
  bool scheduled_ = false;
};

}  // namespace vrampool::addon
