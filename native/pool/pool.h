// The allocator, as every other layer sees it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "alloc/physical/driver_operation.h"
#include "alloc/streams/streams.h"
#include "base/types.h"
#include "device/device.h"
#include "pool/observers.h"
#include "pool/out_of_memory.h"
#include "pool/pool_config.h"
#include "pool/reclaimer.h"
#include "pool/request.h"
#include "pool/stats.h"

namespace vrampool {

/// Distinct tags past this number are counted together, as "(other)".
constexpr std::size_t kMaxTags = 4096;
constexpr std::size_t kMaxTagBytes = 256;

class PoolCore;

/// Thread-safe. Methods throw Error, OutOfMemory or std::bad_alloc, and a call that throws leaves
/// every buffer and the pool usable. After close() they throw Error(Closed), unless noexcept.
class Pool {
 public:
  Pool(const std::shared_ptr<Device>& device, const PoolConfig& config, WarningSink warn = {});
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] const PoolConfig& config() const noexcept;
  [[nodiscard]] const DeviceInfo& deviceInfo() const noexcept;
  [[nodiscard]] std::shared_ptr<Device> device() const;

  // Buffers.
  /// Takes what it lacks from idle models, through the reclaimer.
  Allocation alloc(const Request& request);
  /// Gives a false Allocation where alloc() would throw OutOfMemory or move a model.
  Allocation tryAlloc(const Request& request);
  /// Counts bytes that a library takes for itself, as a buffer without an address.
  Allocation allocExternal(Request request, Source source = Source::External);
  /// All of the buffers, or none and no trace of the try. They share the first one's budget.
  std::optional<std::vector<Allocation>> tryAllocAll(const std::vector<Request>& requests,
                                                     Blocking blocking = Blocking::Allowed);
  /// Allocates on another runtime's stream, whose handle is used only during this call. Without a
  /// handle the stream is unknown, and the memory is reused only once known to be idle. Ignores
  /// `request.stream`.
  Allocation allocOnForeignStream(const Request& request, std::optional<StreamHandle> stream);
  /// False if `debug` found the buffer's guard bytes overwritten; it is freed all the same.
  bool free(Handle buffer);
  /// The same for a buffer that no queued work uses, so that anyone may have it at once.
  bool freeFinished(Handle buffer);
  /// Delays the buffer's reuse until the work queued on `stream` before the free is done.
  void usedOn(Handle buffer, StreamId stream);
  void usedOnForeignStream(Handle buffer, StreamHandle stream);
  /// Throws Error(Asleep) if the buffer is a resident of a sleeping model.
  void requireAwake(Handle buffer) const;

  // Owners.
  /// Invalidates the handle and gives a token that belongs to no owner and serves receive() once.
  Handle transfer(Handle buffer);
  BufferInfo receive(Handle token, OwnerId owner);
  /// Gives back the owner's buffers, budgets and streams, each once its work is done.
  void releaseOwner(OwnerId owner) noexcept;

  // Streams.
  StreamId createStream(OwnerId owner = kNoOwner);
  /// The stream must live until closeStream(). Adopting a handle again gives the same id, which
  /// then takes as many closes.
  StreamId adoptStream(StreamHandle handle, OwnerId owner = kNoOwner);
  /// Does not wait for queued work. Buffers still live on the stream move to the default stream.
  void closeStream(StreamId stream);
  [[nodiscard]] StreamHandle streamHandle(StreamId stream) const;
  void synchronizeStream(StreamId stream);
  /// Waits for the whole device, and so learns that foreign streams are done. If it may not fence,
  /// it waits for the other streams and throws.
  void synchronize();

  // Graphs. What is allocated or used on a capturing stream is not reused until its graph is
  // released. A capture on a stream of createStream() must be declared, and others may be.
  /// Comes before the driver's call. Without a stream, it covers any capture until endCapture().
  GraphId beginCapture(std::optional<StreamHandle> stream, OwnerId owner = kNoOwner);
  void endCapture(GraphId graph);
  /// Launches may still be queued on the capture's stream, or with `anyStream` on any. A model's
  /// buffers are released when it is unloaded, and those of kUndeclaredGraphs only then.
  void releaseGraph(GraphId graph, bool anyStream = false);

  // Calls of adapted runtimes, which wait for their own work unless they fail.
  CallId beginCall();
  /// If it has `finished` its work, so have the foreign streams that it allocated on.
  void endCall(CallId call, bool finished) noexcept;

  // Memory held.
  /// What is held above the limit.
  [[nodiscard]] Size overdraft() const;
  [[nodiscard]] Size limit() const;
  /// Lowers the reserve to it, if need be. It gives no memory back by itself.
  void setLimit(Size bytes);
  /// Raises the floor to `bytes`, all or nothing. Other threads may use the pool meanwhile.
  void reserve(Size bytes);
  /// Releases idle memory above the floor, and returns how much.
  Size trim();
  /// To be called periodically: releases what the time since the last call did not need.
  Size releaseIdle();
  /// Makes the limit one that a group shares. The pool must hold no memory yet.
  void join(const std::shared_ptr<Allotment>& group);
  /// Releases idle memory until the pool holds at most `keep`. False if it could release none.
  bool trimTo(Size keep);

  // Tags and budgets.
  TagId tag(const std::string& name);
  [[nodiscard]] std::string tagName(TagId tag) const;
  /// Bounds the tag's allocated bytes plus its budgets. 0 lifts the bound.
  void setTagLimit(TagId tag, Size bytes);
  /// Takes the bytes as one block, which only requests that name the budget draw on. Gives
  /// kNoBudget if they do not fit now. One within another runs on that one's bytes if there are
  /// enough.
  BudgetId tryOpenBudget(const BudgetRequest& request, Blocking blocking = Blocking::Allowed);
  /// Makes it one of the calling thread's, for kThreadsBudget.
  void claimBudget(BudgetId budget) noexcept;
  /// Buffers that drew on the budget stay live. Gives its peak.
  Size releaseBudget(BudgetId budget) noexcept;
  /// All 0 for a budget that has ended.
  [[nodiscard]] BudgetFigures budgetFigures(BudgetId budget) const;
  /// Tells a budget of a request that waited in it and could not be served.
  void noteWanted(BudgetId budget, Size bytes) noexcept;
  /// Throws OutOfMemory if the request would not fit even an empty pool.
  void requireCouldFit(const BudgetRequest& request);
  /// The error that refusing the request now would give.
  [[nodiscard]] OutOfMemory explainShortage(const BudgetRequest& request,
                                            const std::string& note = {}) const;

  // Observation.
  [[nodiscard]] Stats stats() const;
  void resetPeaks();
  /// Meters may overlap. Stopping gives how far allocated bytes rose above their start.
  std::uint32_t startMeter();
  Size stopMeter(std::uint32_t meter) noexcept;
  /// Takes time in proportion to the number of buffers.
  [[nodiscard]] MemoryMap memoryMap() const;
  /// Checks every invariant, and throws std::logic_error naming the first that is broken.
  void validate() const;
  /// Observers are not owned. Once removed, they are not called again.
  void setRecorder(Recorder* recorder) noexcept;
  void setReclaimer(Reclaimer* reclaimer) noexcept;
  void addListener(Listener* listener);
  void removeListener(Listener* listener) noexcept;
  /// Arms Listener::onRoom. Arm before trying, so that no free is missed.
  void watchForRoom() noexcept;

  /// Waits for copies and queued work, then gives everything back. Harmless when repeated.
  void close() noexcept;
  [[nodiscard]] bool closed() const noexcept;
  [[nodiscard]] bool lockedByThisThread() const noexcept;

 private:
  friend class InFlightUse;
  friend class Models;
  std::unique_ptr<PoolCore> core_;
};

}  // namespace vrampool
