// Two ways to queue work that writes a buffer and work that checks it.
#pragma once

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "native/device/driver_rules.h"
#include "pool/pool.h"

namespace vrampool::test {

struct Job {
  Address address = 0;
  Size bytes = 0;
  std::uint32_t seed = 0;
  cuda::Stream stream = nullptr;
};

/// kernels.ptx, from the current folder.
class Module {
 public:
  explicit Module(const RawDriver& raw) : cu_(raw.cu) {
    std::ostringstream ptx;
    ptx << std::ifstream("kernels.ptx").rdbuf();
    cu_.require(cu_.cuModuleLoadData(&module_, ptx.str().c_str()));
    // Now, since a driver may load each only here, which waits for the device.
    for (const char* name : {"spin", "pattern", "stripes"}) {
      cu_.require(cu_.cuModuleGetFunction(&kernels_[name], module_, name));
    }
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { cu_.cuModuleUnload(module_); }

  /// At least that many threads, in blocks of up to 256.
  template <class... Parameters>
  void launch(const char* name, unsigned threads, cuda::Stream stream, Parameters... values) const {
    const unsigned width = std::min(threads, 256U);
    std::array<void*, sizeof...(values)> parameters{&values...};
    cu_.require(cu_.cuLaunchKernel(kernels_.at(name), (threads + width - 1) / width, 1, 1, width, 1,
                                   1, 0, stream, parameters.data(), nullptr));
  }

 private:
  cuda::FullDriver cu_;
  cuda::Module module_ = nullptr;
  std::map<std::string, cuda::Kernel> kernels_;
};

/// Kernels that touch every word.
class Kernels {
 public:
  static bool isAvailable(const RawDriver& raw) { return static_cast<bool>(raw.cu.cuLaunchKernel); }

  explicit Kernels(RawDriver& raw)
      : cu_(raw.cu), counter_(raw.segment(sizeof(std::uint64_t))), module_(raw) {
    raw.fill(counter_, 0, nullptr, sizeof(std::uint64_t));
    cu_.require(cu_.cuCtxSynchronize());
  }

  void write(const Job& job) { launchPattern(job, 0); }

  /// Waits a millisecond or so first, so that a stream that does not wait for it gets there sooner.
  void check(const Job& job) {
    module_.launch("spin", 1, job.stream, std::uint64_t{2'000'000});
    launchPattern(job, counter_);
  }

  std::uint64_t mismatches() {
    std::uint64_t count = 0;
    cu_.require(cu_.cuCtxSynchronize());
    cu_.require(cu_.cuMemcpyDtoH(&count, counter_, sizeof count));
    return count;
  }

 private:
  void launchPattern(const Job& job, Address counter) const {
    const auto words = static_cast<std::uint32_t>(job.bytes / sizeof(std::uint32_t));
    module_.launch("pattern", words, job.stream, job.address, words, job.seed, counter);
  }

  cuda::FullDriver cu_;
  Address counter_;
  Module module_;
};

/// Memsets, and copies of one word in each mebibyte to pinned memory.
class Copies {
 public:
  static bool isAvailable(const RawDriver& /*raw*/) { return true; }

  explicit Copies(RawDriver& raw)
      : cu_(raw.cu), samples_(reinterpret_cast<std::uint32_t*>(raw.pinned(kMaxSamples * kWord))) {}

  void write(const Job& job) const {
    cu_.require(cu_.cuMemsetD32Async(job.address, job.seed, job.bytes / kWord, job.stream));
  }

  void check(const Job& job) {
    for (Size offset = 0; offset < job.bytes; offset += kMiB) {
      if (expected_.size() == kMaxSamples) throw std::length_error("Too many samples.");
      cu_.require(cu_.cuMemcpyDtoHAsync(samples_ + expected_.size(), job.address + offset, kWord,
                                        job.stream));
      expected_.push_back(job.seed);
    }
  }

  std::uint64_t mismatches() {
    cu_.require(cu_.cuCtxSynchronize());
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < expected_.size(); ++i) count += samples_[i] != expected_[i] ? 1 : 0;
    return count;
  }

 private:
  static constexpr Size kWord = sizeof(std::uint32_t);
  static constexpr Size kMaxSamples = 65536;

  cuda::FullDriver cu_;
  std::uint32_t* samples_;
  std::vector<std::uint32_t> expected_;
};

/// For a typed suite over Workloads, which needs pages.
template <class Workload>
class WorkloadTest : public PageRule {
 protected:
  void SetUp() override {
    if (!Workload::isAvailable(*this)) GTEST_SKIP() << "This driver cannot run kernels.";
    PageRule::SetUp();
  }
};

struct WorkloadName {
  template <class Workload>
  static std::string GetName(int /*index*/) {
    return std::is_same_v<Workload, Kernels> ? "kernels" : "copies";
  }
};

using Workloads = testing::Types<Kernels, Copies>;

/// Fills the pool and frees every other buffer, so that nothing larger fits without a stitch.
inline std::vector<Job> fragment(Pool& pool) {
  constexpr Size kKeptBytes = 4 * kMiB;
  std::vector<Allocation> all;
  while (all.size() < pool.limit() / kKeptBytes) all.push_back(pool.alloc({kKeptBytes}));
  std::vector<Job> kept;
  for (std::uint32_t i = 0; i < all.size(); i += 2) {
    kept.push_back({all[i].address, kKeptBytes, ~i});
    pool.free(all[i + 1].handle);
  }
  return kept;
}

}  // namespace vrampool::test
