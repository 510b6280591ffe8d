#include "pool/graphs.h"

#include <new>
#include <utility>

#include "base/error.h"

namespace vrampool {

void requireNoCapture(Device& device, StreamHandle stream) {
  if (!device.isCapturing(stream)) return;
  throw Error(ErrorCode::InvalidArgument,
              "The stream is part of a CUDA graph capture, which waiting for it would spoil. Do "
              "this before the capture begins, or after it ends.");
}

GraphId Graphs::begin(std::optional<StreamHandle> stream, OwnerId owner,
                      std::unique_ptr<CaptureGuard> guard) {
  Open open{stream, std::this_thread::get_id(), std::move(guard), {}, {}};
  for (const auto& known : streams_) {
    const bool part = stream ? known->handle == *stream : known->kind == StreamKind::Adopted;
    if (part) open.captured.push_back(known.get());
  }
  const GraphId graph = ++last_;
  owners_[graph] = owner;
  for (Stream* captured : open_.emplace(graph, std::move(open)).first->second.captured) {
    captured->captures++;
  }
  return graph;
}

void Graphs::end(GraphId graph) noexcept {
  const auto found = open_.find(graph);
  if (found == open_.end()) return;
  for (Stream* captured : found->second.captured) captured->captures--;
  open_.erase(found);
}

void Graphs::endAll() noexcept {
  while (!open_.empty()) end(open_.begin()->first);
}

std::optional<GraphId> Graphs::oneOf(OwnerId owner) const {
  for (const auto& [graph, its] : owners_) {
    if (its == owner) return graph;
  }
  return std::nullopt;
}

// A stream that has joined a declared capture is fed by the same thread.
std::optional<Capture> Graphs::captureOn(StreamHandle stream) const {
  if (stream <= kLegacyStreamHandle) return std::nullopt;
  const bool begun = streams_.device().isCapturing(stream);
  GraphId joined = kUndeclaredGraphs;
  for (const auto& [graph, open] : open_) {
    const bool sameThread = open.thread == std::this_thread::get_id();
    if (open.stream == stream && (sameThread || stream != kPerThreadStreamHandle)) {
      return Capture{graph, stream, begun || !onGpu_};
    }
    if (sameThread || !open.stream) joined = graph;
  }
  return begun ? std::optional(Capture{joined, stream, true}) : std::nullopt;
}

void Graphs::add(Block* buffer, const Capture& capture, bool fresh) {
  Entry first{{capture.graph}, fresh && capture.begun ? std::optional(capture) : std::nullopt};
  const auto [at, added] = buffers_.try_emplace(buffer, std::move(first));
  std::vector<GraphId>& users = at->second.graphs;
  if (!added && std::count(users.begin(), users.end(), capture.graph) == 0) {
    users.push_back(capture.graph);
  }
}

bool Graphs::keepIfCaptured(Block* buffer) noexcept {
  const UseFields& use = buffer->use;
  try {
    // Work that was captured on the buffer's own stream may use it.
    const StreamHandle home = streams_[buffer->stream].handle;
    for (const auto& [graph, open] : open_) {
      if (open.stream == home) add(buffer, {graph, home}, false);
    }
    const auto found = buffers_.find(buffer);
    if (found == buffers_.end()) return false;
    Entry& entry = found->second;
    entry.freed = true;
    keptBytes_ += use.allocated();
    const auto open = entry.origin ? open_.find(entry.origin->graph) : open_.end();
    if (open != open_.end() && !use.tracked && entry.graphs.size() == 1) {
      const Kind kind{use.allocated(), use.tag, use.budget, use.model,
                      use.budget != kNoBudget ? use.role : Role::Running};
      open->second.reusable.emplace(std::pair(entry.origin->stream, kind), buffer);
    }
  } catch (const std::bad_alloc&) {
    // It is kept all the same, at worst until the pool closes.
  }
  buffer->use.owner = kNoOwner;
  return true;
}

Block* Graphs::reuse(const Capture& capture, const Kind& kind) {
  const auto open = open_.find(capture.graph);
  if (open == open_.end() || !capture.begun) return nullptr;
  const auto reusable = open->second.reusable.extract(std::pair(capture.stream, kind));
  if (!reusable) return nullptr;
  buffers_.at(reusable.mapped()).freed = false;
  keptBytes_ -= reusable.mapped()->use.allocated();
  return reusable.mapped();
}

}  // namespace vrampool
