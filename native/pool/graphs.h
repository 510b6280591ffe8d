// The buffers that captured CUDA graphs use. A graph keeps their addresses for as long as it can be
// launched, so one that is freed stays live, with no handle, until its graphs are released.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "alloc/heap/block.h"
#include "alloc/streams/streams.h"
#include "device/capture_guard.h"
#include "pool/request.h"

namespace vrampool {

/// What a stream is part of at this moment.
struct Capture {
  GraphId graph = kUndeclaredGraphs;
  StreamHandle stream = 0;
  bool begun = false;  ///< The driver is capturing, so only the graph will write a new buffer.
};

/// Throws Error(InvalidArgument) if waiting for the stream would spoil a graph.
void requireNoCapture(Device& device, StreamHandle stream);

/// The pool's lock guards it. A buffer is in `buffers_` for as long as some graph uses it.
class Graphs {
 public:
  /// What a kept buffer must match to serve a request again.
  using Kind = std::tuple<Size, TagId, BudgetId, ModelId, Role>;

  explicit Graphs(Streams& streams) : streams_(streams) {}

  /// Without a stream, it takes in every capture that is not declared otherwise.
  GraphId begin(std::optional<StreamHandle> stream, OwnerId owner,
                std::unique_ptr<CaptureGuard> guard);
  /// These two ignore an id that they do not know.
  void end(GraphId graph) noexcept;
  void endAll() noexcept;
  [[nodiscard]] bool exists(GraphId graph) const { return owners_.count(graph) != 0; }
  /// One of the owner's graphs, if it has any.
  [[nodiscard]] std::optional<GraphId> oneOf(OwnerId owner) const;

  /// Whether a request on one of the pool's streams must ask the driver. Only a declaration makes a
  /// stream that the pool created suspect, and the default stream cannot capture.
  [[nodiscard]] bool suspects(const Stream& stream) const {
    return stream.index != kDefaultIndex &&
           (!open_.empty() || (stream.kind == StreamKind::Adopted && onGpu_));
  }
  /// The capture that the stream is part of now, if any. It asks the driver.
  [[nodiscard]] std::optional<Capture> captureOn(StreamHandle stream) const;

  /// `fresh` says that the buffer was allocated in that capture.
  void add(Block* buffer, const Capture& capture, bool fresh);
  /// For a buffer that was never handed out.
  void forget(Block* buffer) noexcept { buffers_.erase(buffer); }
  [[nodiscard]] bool has(Block* buffer) const { return buffers_.count(buffer) != 0; }
  /// To be asked at each free. If true, the buffer stays live and belongs to no owner.
  bool keeps(Block* buffer) noexcept {
    return (!buffers_.empty() || !open_.empty()) && keepIfCaptured(buffer);
  }
  /// A buffer that was allocated and freed earlier in the same capture and stream, or null.
  Block* reuse(const Capture& capture, const Kind& kind);

  /// Forgets the graph. Calls `each(buffer, freed)` for the buffers that no graph uses any more.
  template <class Each>
  void release(GraphId graph, const Each& each) {
    end(graph);
    owners_.erase(graph);
    letGo(
        [&](const Block& buffer, GraphId user) {
          return user == graph && (graph != kUndeclaredGraphs || buffer.use.model == kNoModel);
        },
        each);
  }
  /// The same for one model's buffers, in whichever graphs.
  template <class Each>
  void releaseModel(ModelId model, const Each& each) {
    letGo([&](const Block& buffer, GraphId /*user*/) { return buffer.use.model == model; }, each);
  }

  [[nodiscard]] Size keptBytes() const { return keptBytes_; }

 private:
  struct Entry {
    std::vector<GraphId> graphs;
    std::optional<Capture> origin;  ///< Set if the buffer was allocated during that capture.
    bool freed = false;
  };
  /// A declared capture that has not ended.
  struct Open {
    std::optional<StreamHandle> stream;
    std::thread::id thread;
    std::unique_ptr<CaptureGuard> guard;
    std::vector<Stream*> captured;  ///< Asking for their progress would spoil the capture.
    /// The buffers that the capture allocated and has freed again, by stream and kind.
    std::multimap<std::pair<StreamHandle, Kind>, Block*> reusable;
  };

  bool keepIfCaptured(Block* buffer) noexcept;

  // `each` may free the buffer, which an open capture may then keep.
  template <class Ends, class Each>
  void letGo(const Ends& ends, const Each& each) {
    std::map<Block*, Entry> ended;
    for (auto next = buffers_.begin(); next != buffers_.end();) {
      const auto at = next++;
      std::vector<GraphId>& users = at->second.graphs;
      const auto over = [&](GraphId user) { return ends(*at->first, user); };
      users.erase(std::remove_if(users.begin(), users.end(), over), users.end());
      if (users.empty()) ended.insert(buffers_.extract(at));
    }
    for (const auto& [buffer, entry] : ended) {
      if (entry.origin && open_.count(entry.origin->graph) != 0) {
        open_.at(entry.origin->graph).reusable.clear();
      }
      if (entry.freed) keptBytes_ -= buffer->use.allocated();
      each(buffer, entry.freed);
    }
  }

  Streams& streams_;
  const bool onGpu_ = !streams_.device().fencesAreHarmless();
  std::map<Block*, Entry> buffers_;
  std::map<GraphId, Open> open_;
  std::unordered_map<GraphId, OwnerId> owners_;  ///< Of all declared graphs, until released.
  GraphId last_ = kUndeclaredGraphs;
  Size keptBytes_ = 0;
};

}  // namespace vrampool
