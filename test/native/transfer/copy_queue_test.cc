#include "transfer/copy_queue.h"

#include <gtest/gtest.h>

#include <deque>
#include <future>
#include <random>
#include <vector>

#include "device/host_device.h"

namespace vrampool {
namespace {

/// Stands in for an event loop, which tells the queue of finished work when the test says so.
class CopyQueueTest : public ::testing::Test {
 protected:
  ~CopyQueueTest() override { finishAll(); }

  void finishOne() {
    auto [result, done] = std::move(started_.front());
    started_.pop_front();
    std::exception_ptr failure;
    try {
      result.get();
    } catch (...) {
      failure = std::current_exception();
    }
    done(failure);
  }

  void finishAll() {
    while (!started_.empty()) finishOne();
  }

  std::deque<std::pair<std::future<void>, CopyQueue::Done>> started_;
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>(openHostDevice(), PoolConfig{});
  std::shared_ptr<CopyQueue> queue_ = std::make_shared<CopyQueue>(
      pool_, [this](auto work, auto done, const std::optional<StreamKey>& stream) {
        const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
        started_.emplace_back(task->get_future(), std::move(done));
        runInBackground([task] { (*task)(); }, stream);
      });
};

TEST_F(CopyQueueTest, EveryReadSeesTheLastWriteBeforeIt) {
  std::vector<Handle> buffers;
  for (const StreamId stream : {kDefaultStream, kDefaultStream, pool_->createStream()}) {
    buffers.push_back(pool_->alloc({1, stream}).handle);
  }
  std::vector<std::uint8_t> written(buffers.size());
  int pending = 0;
  const auto settle = [&pending](const std::exception_ptr& failure) {
    EXPECT_FALSE(failure);
    pending--;
  };
  std::mt19937 random(1);
  for (std::size_t step = 0; step < 3000; step++) {
    const bool first = step < buffers.size();
    const std::size_t i = first ? step : random() % buffers.size();
    const auto choice = first ? 0 : random() % 6;
    if (choice == 0) {
      pending++;
      queue_->write(buffers[i], 0, &++written[i], 1, settle);
    } else if (choice == 1) {
      pending++;
      const Staging to = allocateStaging(1);
      queue_->read(buffers[i], 0, to, 1, [=, expected = written[i]](const auto& failure) {
        EXPECT_EQ(*to, expected);
        settle(failure);
      });
    } else if (choice == 2) {
      queue_->drain(buffers[i]);
    } else if (!started_.empty()) {
      finishOne();
    }
  }
  finishAll();
  EXPECT_EQ(pending, 0);
}

TEST_F(CopyQueueTest, OtherWorkWaitsForItsTurnWithoutBlockingTheCaller) {
  const Handle buffer = pool_->alloc({kMiB}).handle;
  std::promise<void> kernelEnd;
  const std::future<void> kernel = kernelEnd.get_future();
  std::vector<int> order;
  std::vector<bool> failed;
  const auto note = [&failed](const std::exception_ptr& failure) { failed.push_back(!!failure); };
  queue_->run(
      buffer,
      [&](const InFlightUse& /*inFlight*/) {
        kernel.wait();
        order.push_back(1);
        throw std::logic_error("planned");
      },
      note);
  queue_->run(
      buffer, [&](const InFlightUse& /*inFlight*/) { order.push_back(2); }, note);
  pool_->free(buffer);
  EXPECT_EQ(pool_->stats().deferredBytes, kMiB);
  kernelEnd.set_value();
  finishAll();
  EXPECT_EQ(order, (std::vector{1, 2}));
  EXPECT_EQ(failed, (std::vector{true, false}));
  EXPECT_EQ(pool_->stats().deferredBytes, 0U);
}

}  // namespace
}  // namespace vrampool
