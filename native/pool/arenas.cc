#include "pool/arenas.h"

#include <algorithm>

namespace vrampool {

Arenas::Arenas(const PoolConfig& config, RecordTable& records, Streams& streams, PageStore& store,
               const Quota& quota, ModelTable& models)
    : records_(records),
      streams_(streams),
      store_(store),
      quota_(quota),
      models_(models),
      shared_(records, streams, store, {quota.limit(), config.maxSplitSize, config.bucketsPerAlloc},
              store.segments() ? AddressRange()
                               : AddressRange(store.device(), config.limit, config.pageSize)) {}

// It has no slabs, so each buffer is a block of its heap, which is what Residency walks.
void Arenas::addFor(Model& model, AddressRange&& range) {
  model.setArena(std::make_unique<Arena>(
      records_, streams_, store_, Arena::Options{quota_.limit(), 0, 1, true}, std::move(range)));
}

bool Arenas::isDetached(const Arena& arena) const {
  return std::any_of(models_.begin(), models_.end(), [&](const Model& model) {
    return model.detached() && model.arena() == &arena;
  });
}

std::vector<Arena*> Arenas::all() {
  std::vector<Arena*> all{&shared_};
  for (const Model& model : models_) {
    if (model.arena() != nullptr) all.push_back(model.arena());
  }
  return all;
}

Size Arenas::wholeBytes(const Arena* except) {
  Size bytes = 0;
  forEachAttached([&](Arena& one) {
    if (&one != except) bytes += one.capacity().wholeBytes;
  });
  return bytes;
}

Size Arenas::largestFit(Size growth) {
  const Size owed = store_.owed(quota_.limit());
  const Size more = growth + excess(wholeBytes(&shared_), owed);
  // Pages are joined where they are, even above the limit.
  return shared_.capacity(more, store_.segments() ? owed : 0).largestRequest;
}

Size Arenas::deferredBytes() {
  Size bytes = 0;
  forEachAttached([&](const Arena& one) { bytes += one.deferrals.deferredBytes(); });
  return bytes;
}

}  // namespace vrampool
