#include "ggml/scratch.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/format.h"
#include "device/cuda/api.h"
#include "ggml/imports.h"
#include "pool/models.h"

namespace vrampool::ggml {
namespace {

constexpr int kSuccess = 0;
constexpr int kOutOfMemory = 2;

struct Originals {
  int (*create)(PageHandle* page, std::size_t bytes, const cuda::AllocationProperties* properties,
                std::uint64_t flags);
  int (*map)(Address address, std::size_t bytes, std::size_t offset, PageHandle page,
             std::uint64_t flags);
  int (*unmap)(Address address, std::size_t bytes);
} original;

/// One mapping.
struct Piece {
  Pool* pool = nullptr;
  ModelId model = kNoModel;
  Size bytes = 0;
  Allocation counted;   ///< False while it is dropped.
  PageHandle page = 0;  ///< Ours, once it has been restored. ggml releases its own at once.
};

/// The mutex is never held while the pool makes room, since that may wait for a call that wants it.
struct Registry {
  std::mutex mutex;
  std::map<Address, Piece> pieces;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// Between its creation and its mapping.
thread_local Piece created;

Allocation count(const Work& work, Size bytes) {
  Request request{bytes, kDefaultStream, work.tag, kNoOwner, work.budget, true};
  request.mayOverdraw = true;
  return work.addresses.pool().allocExternal(request, Source::Scratch);
}

void drop(Address address, Piece& piece) {
  if (!piece.counted) return;
  const std::shared_ptr<Device> device = piece.pool->device();
  device->unmapPages(address, 1, piece.bytes);
  if (piece.page != 0) device->releasePage(std::exchange(piece.page, 0), piece.bytes);
  piece.pool->freeFinished(std::exchange(piece.counted, {}).handle);
}

int create(PageHandle* page, std::size_t bytes, const cuda::AllocationProperties* properties,
           std::uint64_t flags) {
  const Work* work = Work::current();
  try {
    if (work != nullptr && work->addresses.pool().deviceInfo().backend == Backend::Cuda &&
        work->isOnGpu(properties->location.id)) {
      Pool& pool = work->addresses.pool();
      created = {&pool, pool.budgetFigures(work->budget).model, bytes, count(*work, bytes)};
      // The pool's cache may be what fills the card.
      if (pool.device()->freeBytes() < bytes) pool.trim();
    }
  } catch (const std::exception&) {
    return kOutOfMemory;
  }
  return original.create(page, bytes, properties, flags);
}

int map(Address address, std::size_t bytes, std::size_t offset, PageHandle page,
        std::uint64_t flags) {
  if (created.counted) {
    const std::lock_guard lock(registry().mutex);
    registry().pieces[address] = std::exchange(created, {});
  }
  return original.map(address, bytes, offset, page, flags);
}

// ggml unmaps a context's whole range at once.
int unmap(Address address, std::size_t bytes) {
  const std::lock_guard lock(registry().mutex);
  auto& pieces = registry().pieces;
  if (pieces.count(address) == 0) return original.unmap(address, bytes);
  for (auto next = pieces.find(address); next != pieces.end() && next->first < address + bytes;) {
    drop(next->first, next->second);
    next = pieces.erase(next);
  }
  return kSuccess;
}

void dropAll(const Pool& pool, ModelId model) {
  const std::lock_guard lock(registry().mutex);
  for (auto& [address, piece] : registry().pieces) {
    if (piece.pool == &pool && piece.model == model) drop(address, piece);
  }
}

std::vector<std::pair<Address, Size>> droppedOf(const Pool& pool, ModelId model) {
  std::vector<std::pair<Address, Size>> dropped;
  const std::lock_guard lock(registry().mutex);
  for (const auto& [address, piece] : registry().pieces) {
    if (piece.pool == &pool && piece.model == model && !piece.counted) {
      dropped.emplace_back(address, piece.bytes);
    }
  }
  return dropped;
}

/// False if its context has gone, or another call was first.
bool restore(Address address, Size bytes, Allocation counted) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().pieces.find(address);
  if (found == registry().pieces.end() || found->second.counted) return false;
  Piece& piece = found->second;
  const std::shared_ptr<Device> device = piece.pool->device();
  const std::optional<PageHandle> page = device->createPage(bytes);
  if (!page || !device->mapPages(address, &*page, 1, bytes)) {
    if (page) device->releasePage(*page, bytes);
    throw piece.pool->explainShortage({bytes}, "It is llama.cpp's scratch memory.");
  }
  piece.page = *page;
  piece.counted = counted;
  return true;
}

}  // namespace

void countScratch(const std::string& cuda, Pool& pool) {
  Models(pool).dropScratchWith(dropAll);
  rebind(cuda, "cuMemUnmap", unmap, original.unmap);
  rebind(cuda, "cuMemMap", map, original.map);
  rebind(cuda, "cuMemCreate", create, original.create);
}

Size droppedScratch(const Pool& pool, ModelId model) {
  Size total = 0;
  for (const auto& [address, bytes] : droppedOf(pool, model)) total += bytes;
  return total;
}

void restoreScratch(const Work& work) {
  Pool& pool = work.addresses.pool();
  for (const auto& [address, bytes] : droppedOf(pool, pool.budgetFigures(work.budget).model)) {
    const Allocation counted = count(work, bytes);
    try {
      if (pool.device()->freeBytes() < bytes) pool.trim();
      if (restore(address, bytes, counted)) continue;
    } catch (...) {
      pool.freeFinished(counted.handle);
      throw;
    }
    pool.freeFinished(counted.handle);
  }
}

}  // namespace vrampool::ggml
