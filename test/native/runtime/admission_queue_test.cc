#include "runtime/admission_queue.h"

#include <gtest/gtest.h>

#include <array>
#include <condition_variable>
#include <thread>
#include <utility>

#include "device/host_device.h"
#include "device/simulated_device.h"
#include "pool/in_flight_use.h"

namespace vrampool {
namespace {

constexpr OwnerId kFirst = 1;
constexpr OwnerId kSecond = 2;

Submission buffer(Size mib) { return {{Kind::Buffers}, {mib * kMiB}}; }

class AdmissionQueueTest : public testing::Test {
 protected:
  AdmissionQueueTest() {
    for (const OwnerId client : {kFirst, kSecond}) {
      queue.join(client, [this, client] { wakes.at(client)++; });
    }
  }

  std::array<std::atomic<int>, 3> wakes{};
  Pool pool{openSimulatedDevice(100 * kMiB), {}};
  AdmissionQueue queue{pool};
};

TEST_F(AdmissionQueueTest, AFreeWakesOnlyClientsThatWaitAndOnlyOnce) {
  const Allocation a = pool.alloc({50 * kMiB});
  const Allocation b = pool.alloc({40 * kMiB});
  queue.submit(kFirst, {{Kind::Buffers}, {6 * kMiB, 60 * kMiB}});
  EXPECT_TRUE(queue.collect(kFirst).empty());
  EXPECT_EQ(wakes[kFirst], 0);

  pool.free(a.handle);
  pool.free(b.handle);
  EXPECT_EQ(wakes[kFirst], 1);
  EXPECT_EQ(wakes[kSecond], 0);
  EXPECT_EQ(queue.collect(kFirst).at(0).buffers.size(), 2U);
}

TEST_F(AdmissionQueueTest, AGrantMadeByAnotherClientIsPastAborting) {
  const Allocation held = pool.alloc({100 * kMiB});
  const Ticket ticket = queue.submit(kFirst, buffer(60));
  pool.free(held.handle);
  EXPECT_TRUE(queue.collect(kSecond).empty());
  EXPECT_EQ(wakes[kFirst], 2);

  EXPECT_FALSE(queue.withdraw(kFirst, ticket));
  queue.expire(kFirst, ticket);
  const Outcome outcome = queue.collect(kFirst).at(0);
  EXPECT_FALSE(outcome.timedOut);
  EXPECT_EQ(InFlightUse(pool, outcome.buffers.at(0).handle).bytes(), 60 * kMiB);
}

TEST_F(AdmissionQueueTest, AClientThatLeavesUnblocksThoseBehindIt) {
  pool.alloc({80 * kMiB});
  queue.submit(kFirst, buffer(60));
  queue.submit(kSecond, buffer(10));
  queue.leave(kFirst);
  EXPECT_EQ(wakes[kSecond], 1);
  EXPECT_EQ(queue.collect(kSecond).size(), 1U);
  EXPECT_EQ(queue.stats().waitingBytes, 0U);
}

TEST_F(AdmissionQueueTest, ClosingThePoolEndsEveryWait) {
  pool.alloc({80 * kMiB});
  queue.submit(kFirst, buffer(60));
  queue.submit(kFirst, buffer(10));
  pool.close();
  EXPECT_GE(wakes[kFirst], 1);
  const std::vector<Outcome> outcomes = queue.collect(kFirst);
  ASSERT_EQ(outcomes.size(), 2U);
  for (const Outcome& outcome : outcomes)
    EXPECT_THROW(std::rethrow_exception(outcome.error), Error);
}

/// A client that sleeps until it is woken, so a lost wake hangs the test.
class BlockingClient {
 public:
  BlockingClient(AdmissionQueue& queue, OwnerId id) : queue_(queue), id_(id) {
    queue.join(id, [this] {
      const std::lock_guard lock(mutex_);
      woken_ = true;
      changed_.notify_one();
    });
  }
  ~BlockingClient() { queue_.leave(id_); }

  Outcome await(const Submission& asked) {
    queue_.submit(id_, asked);
    for (;;) {
      if (auto outcomes = queue_.collect(id_); !outcomes.empty()) return outcomes[0];
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return std::exchange(woken_, false); });
    }
  }

 private:
  AdmissionQueue& queue_;
  OwnerId id_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
};

TEST_F(AdmissionQueueTest, ThreadsMissNoWakeAndNoAdmittedRequestFails) {
  constexpr int kRounds = 400;
  const auto work = [this](OwnerId id) {
    BlockingClient client(queue, id);
    for (int round = 0; round < kRounds; ++round) {
      Submission asked = buffer(10 + (round * 7 + id) % 80);
      asked.request.kind = round % 2 == 0 ? Kind::Budget : Kind::Buffers;
      const Outcome outcome = client.await(asked);
      ASSERT_FALSE(outcome.error);
      std::this_thread::yield();
      const Request request{asked.sizes[0], kDefaultStream, kNoTag, id, outcome.budget};
      pool.free((asked.request.kind == Kind::Budget ? pool.alloc(request) : outcome.buffers.at(0))
                    .handle);
      if (asked.request.kind == Kind::Budget) queue.release(outcome.ticket, outcome.budget);
    }
  };
  std::vector<std::thread> threads;
  for (OwnerId id = 10; id < 14; ++id) threads.emplace_back(work, id);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(queue.stats().admitted, 4U * kRounds);
  pool.validate();
}

// Each grant after a trim grows the pool by too much for the caller's thread.
TEST(AdmissionQueueSlowTest, ThreadsThatAbortAndLeaveDuringSlowTriesLoseNothing) {
  PoolConfig config;
  config.limit = 3 * kQuickMapping;
  Pool pool(openHostDevice(), config);
  AdmissionQueue queue(pool);
  const auto work = [&](OwnerId id) {
    for (int round = 0; round < 6; ++round) {
      Submission asked{{}, {kQuickMapping + 8 * kMiB}};
      asked.request.kind = round % 2 == 0 ? Kind::Budget : Kind::Buffers;
      {
        BlockingClient client(queue, id);
        if (round % 3 == 0) {
          ASSERT_FALSE(client.await(asked).error);
        } else if (const Ticket ticket = queue.submit(id, asked); round % 3 == 1) {
          queue.withdraw(id, ticket);
        }
      }
      pool.releaseOwner(id);
      pool.trim();
    }
  };
  std::vector<std::thread> threads;
  for (OwnerId id = 1; id < 4; ++id) threads.emplace_back(work, id);
  for (std::thread& thread : threads) thread.join();
  const Stats stats = pool.stats();
  EXPECT_EQ(stats.allocatedBytes + stats.budgetBytes + queue.stats().depth, 0U);
  pool.validate();
}

}  // namespace
}  // namespace vrampool
