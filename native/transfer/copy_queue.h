// The asynchronous copies that one thread has asked of one pool, in call order for each buffer.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

#include "pool/in_flight_use.h"
#include "transfer/background.h"
#include "transfer/staging.h"

namespace vrampool {

/// For its own thread alone. A buffer's next copy begins once that thread has been told of the one
/// before, so each buffer has one job in the background at most.
class CopyQueue : public std::enable_shared_from_this<CopyQueue> {
 public:
  using Work = std::function<void(const InFlightUse&)>;
  /// Called on the queue's thread, with the failure if there was one. It must not throw.
  using Done = std::function<void(const std::exception_ptr&)>;
  /// Gives the work to runInBackground(), and then calls Done.
  using Offload = std::function<void(std::function<void()>, Done, const std::optional<StreamKey>&)>;

  CopyQueue(std::shared_ptr<Pool> pool, Offload offload);

  /// Takes the data before it returns.
  void write(Handle buffer, Size offset, const std::uint8_t* from, Size bytes, Done done);
  void read(Handle buffer, Size offset, const Staging& to, Size bytes, Done done);
  /// Any other work. As for a copy, the buffer is not recycled before it ends, even if freed.
  /// With `atOnce` it runs on this thread, for a buffer that has no copy left to do.
  void run(Handle buffer, Work work, Done done, bool atOnce = false);

  /// Does the buffer's copies here and now, so that a synchronous call does not overtake them.
  void drain(Handle buffer);
  /// From now on, a copy whose turn comes fails with Error(Closed).
  void close() noexcept { closed_ = true; }

 private:
  struct Entry {
    /// Deferred: the first thread that waits for it does the work, and the others wait for that.
    std::shared_future<void> copy;
    StreamHandle stream = 0;
    Done done;
  };

  [[nodiscard]] bool idle(Handle buffer) const;
  void beginFirst(Handle buffer);
  void endFirst(Handle buffer, const std::exception_ptr& failure);

  std::shared_ptr<Pool> pool_;
  Offload offload_;
  std::unordered_map<std::uint64_t, std::list<Entry>> byBuffer_;
  bool closed_ = false;
};

}  // namespace vrampool
