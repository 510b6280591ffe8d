#include "transfer/copy_queue.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "transfer/copy.h"

namespace vrampool {
namespace {

std::uint64_t keyOf(Handle buffer) { return std::uint64_t{buffer.index} << 32 | buffer.generation; }

bool ended(const std::shared_future<void>& copy) {
  return copy.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// By value, so that the buffer and what the work captured are let go as soon as it has run.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void perform(CopyQueue::Work work, InFlightUse inFlight) { work(inFlight); }

}  // namespace

CopyQueue::CopyQueue(std::shared_ptr<Pool> pool, Offload offload)
    : pool_(std::move(pool)), offload_(std::move(offload)) {}

void CopyQueue::write(Handle buffer, Size offset, const std::uint8_t* from, Size bytes, Done done) {
  InFlightUse(*pool_, buffer).requireRange(offset, bytes);
  // Without a GPU there is no kernel to wait for, and the copy costs less than staging it would.
  const bool direct = idle(buffer) && pool_->deviceInfo().backend != Backend::Cuda;
  Staging staging;
  if (!direct) {
    staging = allocateStaging(bytes);
    std::copy_n(from, bytes, staging.get());
  }
  const auto work = [=](const InFlightUse& to) {
    writeBuffer(to, offset, direct ? from : staging.get(), bytes);
  };
  run(buffer, work, std::move(done), direct);
}

void CopyQueue::read(Handle buffer, Size offset, const Staging& to, Size bytes, Done done) {
  InFlightUse(*pool_, buffer).requireRange(offset, bytes);
  run(
      buffer, [=](const InFlightUse& from) { readBuffer(from, offset, to.get(), bytes); },
      std::move(done));
}

void CopyQueue::drain(Handle buffer) {
  if (idle(buffer)) return;
  for (const Entry& entry : byBuffer_.at(keyOf(buffer))) entry.copy.wait();
}

bool CopyQueue::idle(Handle buffer) const {
  const auto found = byBuffer_.find(keyOf(buffer));
  return found == byBuffer_.end() || ended(found->second.back().copy);
}

void CopyQueue::run(Handle buffer, Work work, Done done, bool atOnce) {
  InFlightUse inFlight(*pool_, buffer);
  const StreamHandle stream = inFlight.stream();
  auto copy = std::async(std::launch::deferred, perform, std::move(work), std::move(inFlight));
  if (atOnce) copy.wait();
  std::list<Entry> added{{copy.share(), stream, std::move(done)}};
  std::list<Entry>& entries = byBuffer_[keyOf(buffer)];
  entries.splice(entries.end(), added);
  if (entries.size() == 1) beginFirst(buffer);
}

void CopyQueue::beginFirst(Handle buffer) {
  const Entry& first = byBuffer_.at(keyOf(buffer)).front();
  try {
    if (closed_) throw Error(ErrorCode::Closed, "The pool is closed.");
    offload_(
        [copy = first.copy] { copy.get(); },
        [self = shared_from_this(), buffer](const std::exception_ptr& failure) {
          self->endFirst(buffer, failure);
        },
        ended(first.copy) ? std::nullopt : std::optional(StreamKey(pool_.get(), first.stream)));
  } catch (const std::exception&) {
    const auto failed = byBuffer_.extract(keyOf(buffer));
    for (const Entry& entry : failed.mapped()) entry.done(std::current_exception());
  }
}

void CopyQueue::endFirst(Handle buffer, const std::exception_ptr& failure) {
  std::list<Entry>& entries = byBuffer_.at(keyOf(buffer));
  const Done done = std::move(entries.front().done);
  entries.pop_front();
  if (entries.empty()) {
    byBuffer_.erase(keyOf(buffer));
  } else {
    beginFirst(buffer);
  }
  done(failure);
}

}  // namespace vrampool
