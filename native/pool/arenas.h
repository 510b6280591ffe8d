// A pool's arenas taken together: the shared one, and those of its models.
#pragma once

#include <vector>

#include "pool/model_table.h"
#include "pool/pool_config.h"

namespace vrampool {

class Arenas {
 public:
  Arenas(const PoolConfig& config, RecordTable& records, Streams& streams, PageStore& store,
         const Quota& quota, ModelTable& models);

  /// It has every buffer but those that stay with a model.
  Arena& shared() { return shared_; }
  [[nodiscard]] const Arena& shared() const { return shared_; }
  Arena& of(const Block& buffer) {
    const Model& model = models_[buffer.use.model];
    return model.inArena(buffer) ? *model.arena() : shared_;
  }
  /// The caller keeps the range if this throws.
  void addFor(Model& model, AddressRange&& range);

  /// Leaves out the arenas of detached models. `visit` may let go of the lock.
  template <class Visit>
  void forEachAttached(const Visit& visit) {
    visit(shared_);
    for (std::size_t id = 1; id <= models_.lastId(); id++) {
      if (models_[id].arena() != nullptr && !models_[id].detached()) visit(*models_[id].arena());
    }
  }
  [[nodiscard]] bool isDetached(const Arena& arena) const;
  [[nodiscard]] std::vector<Arena*> all();

  // These count attached arenas only.
  /// What they could give up in whole pages, leaving out `except`.
  Size wholeBytes(const Arena* except = nullptr);
  /// The largest request that free memory and this much growth could serve in the shared arena.
  Size largestFit(Size growth);
  /// The bytes of freed buffers that a copy or another stream still keeps from reuse.
  Size deferredBytes();

 private:
  RecordTable& records_;
  Streams& streams_;
  PageStore& store_;
  const Quota& quota_;
  ModelTable& models_;
  Arena shared_;
};

}  // namespace vrampool
