// Two ways to queue work that writes a buffer and work that checks it.
#pragma once

#include <array>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "native/support/raw_driver.h"

namespace vrampool::test {

struct Job {
  Address address = 0;
  Size bytes = 0;
  std::uint32_t seed = 0;
  cuda::Stream stream = nullptr;
};

/// The kernels of kernels.ptx, from the current folder. They touch every word.
class Kernels {
 public:
  static bool isAvailable(const RawDriver& raw) { return static_cast<bool>(raw.cu.cuLaunchKernel); }

  explicit Kernels(RawDriver& raw) : cu_(raw.cu), counter_(raw.segment(sizeof(std::uint64_t))) {
    std::ostringstream ptx;
    ptx << std::ifstream("kernels.ptx").rdbuf();
    cu_.require(cu_.cuModuleLoadData(&module_, ptx.str().c_str()));
    cu_.require(cu_.cuModuleGetFunction(&spin_, module_, "spin"));
    cu_.require(cu_.cuModuleGetFunction(&pattern_, module_, "pattern"));
    raw.fill(counter_, 0, nullptr, sizeof(std::uint64_t));
    cu_.require(cu_.cuCtxSynchronize());
  }
  Kernels(const Kernels&) = delete;
  Kernels& operator=(const Kernels&) = delete;
  ~Kernels() { cu_.cuModuleUnload(module_); }

  void write(const Job& job) { launchPattern(job, 0); }

  /// Waits a millisecond or so first, so that a stream that does not wait for it gets there sooner.
  void check(const Job& job) {
    std::uint64_t cycles = 2'000'000;
    std::array<void*, 1> parameters{&cycles};
    launch(spin_, 1, 1, job.stream, parameters.data());
    launchPattern(job, counter_);
  }

  std::uint64_t mismatches() {
    std::uint64_t count = 0;
    cu_.require(cu_.cuCtxSynchronize());
    cu_.require(cu_.cuMemcpyDtoH(&count, counter_, sizeof count));
    return count;
  }

 private:
  void launchPattern(Job job, Address counter) {
    constexpr unsigned kThreads = 256;
    auto words = static_cast<std::uint32_t>(job.bytes / sizeof(std::uint32_t));
    std::array<void*, 4> parameters{&job.address, &words, &job.seed, &counter};
    launch(pattern_, (words + kThreads - 1) / kThreads, kThreads, job.stream, parameters.data());
  }

  void launch(cuda::Kernel kernel, unsigned blocks, unsigned threads, cuda::Stream stream,
              void** parameters) {
    cu_.require(
        cu_.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr));
  }

  cuda::FullDriver cu_;
  Address counter_;
  cuda::Module module_ = nullptr;
  cuda::Kernel spin_ = nullptr;
  cuda::Kernel pattern_ = nullptr;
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

}  // namespace vrampool::test
