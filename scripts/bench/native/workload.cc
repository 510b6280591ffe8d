#include "native/workload.h"

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <utility>

#include "standin/standin.h"

namespace bench {
namespace {

static_assert(sizeof(Op) == 16);

Workload describe(std::vector<Op> ops, const std::string& name) {
  const auto require = [&](bool condition) {
    if (!condition) throw std::runtime_error(name + " is not a workload that the benchmark wrote");
  };
  Workload workload;
  std::vector<std::uint64_t> held(ops.size());
  std::uint64_t live = 0;
  for (const Op& op : ops) {
    require(op.slot < held.size() && op.bytes != 0 && op.bytes <= kUnlimited);
    require(held[op.slot] == (op.isAlloc != 0 ? 0 : op.bytes));
    live -= held[op.slot];
    held[op.slot] = op.isAlloc != 0 ? op.bytes : 0;
    live += held[op.slot];
    workload.peakLiveBytes = std::max(workload.peakLiveBytes, live);
    workload.slots = std::max<std::size_t>(workload.slots, op.slot + 1);
    workload.streams = std::max<std::size_t>(workload.streams, op.stream + 1);
  }
  require(!ops.empty() && live == 0);
  workload.ops = std::move(ops);
  return workload;
}

}  // namespace

Workload readWorkload(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::vector<Op> ops;
  for (Op op; file.read(reinterpret_cast<char*>(&op), sizeof op);) ops.push_back(op);
  return describe(std::move(ops), path);
}

Workload generatedWorkload() {
  constexpr std::uint32_t kBuffers = 256;
  constexpr std::uint32_t kAllocations = 10000;
  constexpr unsigned kDoublings = 16;
  Random random;
  std::vector<Op> ops;
  std::vector<std::uint64_t> sizes(kBuffers);
  for (std::uint32_t i = 0; i < kAllocations; ++i) {
    const std::uint32_t slot = i < kBuffers ? i : random.below(kBuffers);
    if (i >= kBuffers) ops.push_back({sizes[slot], slot, 0, 0});
    sizes[slot] = random.size(kDoublings);
    ops.push_back({sizes[slot], slot, 0, 1});
  }
  for (std::uint32_t slot = 0; slot < kBuffers; ++slot) ops.push_back({sizes[slot], slot, 0, 0});
  return describe(std::move(ops), "the generated workload");
}

}  // namespace bench
