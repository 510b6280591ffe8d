// A model with known bytes, which is put to sleep and woken as the queue would do it.
#pragma once

#include <array>
#include <cstring>
#include <filesystem>
#include <random>

#include "model/model.h"
#include "native/pool/pool_support.h"

namespace vrampool::test {

/// For the sleeping bytes of a Sleeper: all in the file, some in each place, all in pinned memory.
inline const auto kSleepLimits = testing::Values(Size{0}, 2 * kMiB, kGiB);

inline PoolConfig sleepingIn(Size sleepLimit, Size limitMiB = 256) {
  PoolConfig config = limitOf(limitMiB);
  config.sleepLimit = sleepLimit;
  config.sleepDir = testing::TempDir();
  return config;
}

inline std::ptrdiff_t openDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class Sleeper {
 public:
  Sleeper(Pool& pool, const std::string& name)
      : pool_(pool), models_(pool), id_(models_.define(name, 0, false)) {}

  /// Loads buffers into three of the arena's parts of 64 MiB, with holes large and small, and one
  /// across a border. Kernels that write to each are left queued on three streams.
  void load(Size lastBytes = 100 * kKiB) {
    const std::array<StreamId, 2> own{pool_.createStream(), pool_.createStream()};
    const StreamHandle foreign = standin::createStream();
    std::vector<Allocation> holes;
    const BudgetId budget = open(BudgetKind::Load, 0);
    const auto hole = [&](Size bytes) { holes.push_back(pool_.alloc(requestFor(bytes, budget))); };
    hole(63 * kMiB);
    add(requestFor(200 * kKiB + 1, budget));
    hole(1000);
    add(requestFor(77, budget, own[0]));
    hole(300 * kKiB);
    add(requestFor(1100 * kKiB, budget, own[1]));
    hole(64 * kMiB);
    add(requestFor(lastBytes, budget), foreign);
    for (const Allocation& buffer : holes) pool_.free(buffer.handle);
    pool_.releaseBudget(budget);

    const std::array handles{StreamHandle{0}, pool_.streamHandle(own[0]),
                             pool_.streamHandle(own[1]), foreign};
    for (std::size_t i = 0; i < buffers_.size(); i++) {
      Buffer& buffer = buffers_[i];
      const Size half = buffer.bytes.size() / 2;
      standin::hold(handles.at(i));
      standin::launchWrite(handles.at(i), buffer.allocation.address + half, half / 2, i);
      std::memset(buffer.bytes.data() + half, static_cast<int>(i), half / 2);
    }
    pool_.usedOn(buffers_.front().allocation.handle, own[0]);
    for (const StreamId stream : own) pool_.closeStream(stream);
    standin::destroyStream(foreign);
    models_.setState(id_, ModelState::Awake);
  }

  /// Gives up at least `bytes`.
  void sleep(Size bytes = kMaxLimit) {
    if (!models_.beginEviction(id_)) throw Error(ErrorCode::Closed, "The model cannot leave.");
    sleepAsAnnounced(bytes);
  }
  void sleepAsAnnounced(Size bytes = kMaxLimit) { models_.evict(id_, bytes, Destination::Store); }
  bool wake() { return models_.restore(id_); }

  /// Takes so much of the pool that a wake gets all but the last of its pages.
  Allocation crowdOut() {
    const Size left = excess(absent(), kMinPageSize);
    return pool_.alloc({excess(pool_.stats().largestAllocatableBytes, left)});
  }

  /// As a kernel would, with no word to the pool.
  void changeByte(std::size_t position, Size offset) {
    Buffer& buffer = buffers_.at(position);
    standin::launchWrite(0, buffer.allocation.address + offset, 1, ++buffer.bytes.at(offset));
  }

  void free(std::size_t position) {
    pool_.free(buffers_.at(position).allocation.handle);
    buffers_.erase(buffers_.begin() + static_cast<std::ptrdiff_t>(position));
  }
  void freeAll() {
    while (!buffers_.empty()) free(0);
  }
  void close() {
    models_.setState(id_, ModelState::Closed);
    models_.clear(id_);
  }

  /// Whether every byte is at its address.
  [[nodiscard]] testing::AssertionResult intact() const {
    pool_.device()->synchronize();
    for (const Buffer& buffer : buffers_) {
      pool_.requireAwake(buffer.allocation.handle);
      if (standin::peek(buffer.allocation.address, buffer.bytes.size()) == buffer.bytes) continue;
      return testing::AssertionFailure() << "the buffer of " << buffer.bytes.size() << " bytes";
    }
    return testing::AssertionSuccess();
  }

  BudgetId open(BudgetKind kind, Size bytes) {
    return pool_.tryOpenBudget({bytes, kNoTag, kNoOwner, kNoBudget, kind, id_});
  }
  static Request requestFor(Size bytes, BudgetId budget, StreamId stream = kDefaultStream) {
    return {bytes, stream, kNoTag, kNoOwner, budget};
  }
  [[nodiscard]] ModelId id() const { return id_; }
  [[nodiscard]] Handle buffer(std::size_t i) const { return buffers_.at(i).allocation.handle; }
  [[nodiscard]] bool asleep() const { return models_.footprint(id_).asleep; }
  [[nodiscard]] Size present() const { return models_.footprint(id_).present; }
  [[nodiscard]] Size absent() const { return models_.footprint(id_).absent; }
  [[nodiscard]] bool halfAwake() const { return asleep() && present() > 0 && absent() > 0; }

 private:
  struct Buffer {
    Allocation allocation;
    std::vector<std::uint8_t> bytes;
  };

  void add(const Request& request, std::optional<StreamHandle> foreign = {}) {
    static const std::vector<std::uint8_t> noise = [] {
      std::vector<std::uint8_t> bytes(10 * kMiB);
      std::mt19937_64 random(1);
      for (Size at = 0; at < bytes.size(); at += sizeof(Size)) {
        const Size value = random();
        std::memcpy(&bytes[at], &value, sizeof(value));
      }
      return bytes;
    }();
    const std::uint8_t* from = &noise.at(Size{id_} * kKiB + buffers_.size());
    const Allocation allocation =
        foreign ? pool_.allocOnForeignStream(request, foreign) : pool_.alloc(request);
    buffers_.push_back({allocation, {from, from + request.bytes}});
    writeBuffer(InFlightUse(pool_, allocation.handle), 0, from, request.bytes);
  }

  Pool& pool_;
  Models models_;
  ModelId id_;
  std::vector<Buffer> buffers_;
};

/// For a pool without buffers, whose models are closed.
inline void expectAllReturned(Pool& pool) {
  pool.synchronize();
  pool.trim();
  pool.validate();
  const standin::Counts counts = standin::counts();
  EXPECT_EQ(pool.stats().reservedBytes, 0);
  EXPECT_EQ(counts.handles, 0);
  EXPECT_EQ(counts.mappings + counts.pinned + counts.streams, 0) << standin::leaks();
}

}  // namespace vrampool::test
