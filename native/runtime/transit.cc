#include "runtime/transit.h"

#include <exception>

namespace vrampool {

Handle Transit::send(Handle buffer, std::uint64_t sender) {
  // Made first, so that nothing can fail once the buffer is given up.
  std::map<std::uint32_t, Sent> added{{buffer.index, {{}, sender}}};
  const std::lock_guard lock(mutex_);
  const Handle token = added.begin()->second.token = pool_.transfer(buffer);
  byIndex_.merge(added);
  return token;
}

BufferInfo Transit::receive(Handle token, OwnerId owner) {
  const std::lock_guard lock(mutex_);
  const BufferInfo buffer = pool_.receive(token, owner);
  byIndex_.erase(token.index);
  return buffer;
}

std::vector<Handle> Transit::sentBy(std::uint64_t sender) const {
  const std::lock_guard lock(mutex_);
  std::vector<Handle> tokens;
  for (const auto& [index, sent] : byIndex_) {
    if (sent.sender == sender) tokens.push_back(sent.token);
  }
  return tokens;
}

void Transit::freeAll() noexcept {
  const std::lock_guard lock(mutex_);
  for (const auto& [index, sent] : byIndex_) {
    try {
      pool_.free(pool_.receive(sent.token, kNoOwner).handle);
    } catch (const std::exception&) {
      continue;  // The device has failed, or the host has no memory left.
    }
  }
  byIndex_.clear();
}

}  // namespace vrampool
