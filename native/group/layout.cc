#include "group/layout.h"

#include <cstring>

namespace vrampool::group {
namespace {

using Words = std::array<std::uint64_t, std::tuple_size_v<SharedRow>>;
static_assert(sizeof(Words) == sizeof(scheduler::Row));

}  // namespace

// It reads again only if the writer has made progress meanwhile.
scheduler::Row Slot::row() const {
  Words words{};
  for (std::uint64_t latest = rowEdition, read = ~latest; read != latest; latest = rowEdition) {
    const SharedRow& shared = rows[(read = latest) % 2];
    for (std::size_t i = 0; i < words.size(); i++)
      words[i] = shared[i].load(std::memory_order_acquire);
  }
  scheduler::Row row;
  std::memcpy(static_cast<void*>(&row), words.data(), sizeof row);
  return row;
}

void Slot::setRow(const scheduler::Row& row) {
  Words words{};
  std::memcpy(words.data(), &row, sizeof row);
  const std::uint64_t next = rowEdition + 1;
  SharedRow& shared = rows[next % 2];
  for (std::size_t i = 0; i < words.size(); i++)
    shared[i].store(words[i], std::memory_order_release);
  rowEdition = next;
  contends = row.contends() ? 1 : 0;
}

}  // namespace vrampool::group
