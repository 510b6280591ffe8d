#include "alloc/heap/records.h"

#include <limits>
#include <new>

#include "base/reserve_one_more.h"

namespace vrampool {

RecordTable::Batch& RecordTable::addBatch() {
  const std::size_t first = batches_.size() * kBatch + 1;
  if (first + kBatch > std::numeric_limits<std::uint32_t>::max()) throw std::bad_alloc();
  Batch& batch = *batches_.emplace_back(std::make_unique<Batch>());
  for (std::size_t i = 0; i < kBatch; i++) batch[i].index = static_cast<std::uint32_t>(first + i);
  return batch;
}

void Records::addBatch() {
  reserveOneMore(batches_);
  RecordTable::Batch& batch = table_.addBatch();
  batches_.push_back(&batch);
  for (auto block = batch.rbegin(); block != batch.rend(); ++block) recycle(&*block);
}

}  // namespace vrampool
