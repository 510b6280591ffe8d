// Moves one model's pages off the device and back, at the same addresses.
#pragma once

#include "pool/trimmer.h"

namespace vrampool {

/// Every method lets go of the lock, and one thread at a time moves a model. If a method throws,
/// every byte is still on the device or in a copy.
class PageMover {
 public:
  PageMover(LockedPool& locked, ModelId id)
      : locked_(locked), model_(locked->models[id]), residency_(model_.residency()) {}

  /// Goes on until the model has given up `bytes`, or all that it has.
  void evict(Size bytes, Destination to);
  /// False if the pool ran out of pages, or if the model lacks more than `atMost` bytes.
  bool restore(Size atMost);
  /// After an unload: gives up the free pages, and the saved bytes if nobody will need them.
  void clear();

 private:
  using Direction = SwapStore::Transfer::Direction;

  [[nodiscard]] Arena& arena() const { return *model_.arena(); }
  [[nodiscard]] PageBacking& pages() const { return arena().pages(); }

  void finishWork();
  [[nodiscard]] bool needsFence() const;
  /// Where the boundary must go for the model to give up `bytes` more.
  [[nodiscard]] Address boundaryFor(Size bytes) const;
  void saveDownTo(Address target, Destination to);
  bool restorePages(Size atMost);
  /// `bytes` of the range are evicted.
  bool map(Address begin, Address end, Size bytes);
  template <class Meanwhile>
  void transfer(Address begin, Address end, Direction direction, StreamHandle stream,
                const Meanwhile& meanwhile);
  /// Below the boundary the device has the bytes, so their copies are not needed.
  void dropCopiesBelowBoundary();

  LockedPool& locked_;
  Model& model_;
  Residency& residency_;
};

}  // namespace vrampool
