#include "addon/pinned_resources.h"

#include <exception>
#include <utility>

namespace vrampool::addon {
namespace {

void drain(Device& device) noexcept {
  for (int attempt = 0; attempt < 2; attempt++) {
    try {
      return device.synchronize();
    } catch (const std::exception&) {
      continue;  // A device that keeps failing runs no more work.
    }
  }
}

}  // namespace

std::shared_ptr<PinnedMemory> PinnedMemory::allocate(std::shared_ptr<Device> device, Size bytes) {
  auto memory = std::make_shared<PinnedMemory>(std::move(device), bytes);
  return memory->data_ != nullptr ? memory : nullptr;
}

PinnedMemory::PinnedMemory(std::shared_ptr<Device> device, Size bytes)
    : device_(std::move(device)),
      bytes_(bytes),
      data_(static_cast<std::uint8_t*>(device_->allocPinned(bytes))) {}

PinnedMemory::~PinnedMemory() {
  if (copyFailed_) drain(*device_);
  if (data_ != nullptr) device_->freePinned(data_, bytes_);
}

Mark::Mark(std::shared_ptr<Device> device)
    : device_(std::move(device)), event_(device_->createEvent()) {}

Mark::~Mark() { device_->destroyEvent(event_); }

// Hooks run newest first, so this one comes before the environment gives its buffers back.
Fence::Fence(napi_env env, std::shared_ptr<Device> device) : env_(env), device_(std::move(device)) {
  napi_add_env_cleanup_hook(env_, onEnvironmentEnd, this);
}

Fence::~Fence() {
  if (env_ != nullptr) napi_remove_env_cleanup_hook(env_, onEnvironmentEnd, this);
}

void Fence::waitQuietly() noexcept { drain(*device_); }

void Fence::onEnvironmentEnd(void* fence) {
  auto* self = static_cast<Fence*>(fence);
  self->env_ = nullptr;
  self->waitQuietly();
}

}  // namespace vrampool::addon
