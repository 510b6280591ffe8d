#include "device/page_probe.h"

#include <cstdint>

#include "base/error.h"
#include "base/scope_exit.h"

namespace vrampool {
namespace {

bool showsWrite(Device& device, Address written, Address alias) {
  const std::uint64_t value = 0x6c6f6f706d617276;
  std::uint64_t read = 0;
  const StreamHandle stream = device.createStream();
  const ScopeExit destroy([&] { device.destroyStream(stream); });
  try {
    device.copyToDevice(written, &value, sizeof value, stream);
    device.copyToHost(&read, alias, sizeof read, stream);
    device.synchronizeStream(stream);
  } catch (...) {
    device.synchronizeStream(stream);  // Unmapping would not wait for the queued copy.
    throw;
  }
  return read == value;
}

/// The step that failed without throwing, or null.
const char* probe(Device& device, Size pageSize) {
  const Address range = device.reserveAddresses(2 * pageSize).value_or(0);
  if (range == 0) return "Reserving an address range failed: out of address space.";
  const ScopeExit freeRange([&] { device.freeAddresses(range, 2 * pageSize); });
  const PageHandle page = device.createPage(pageSize).value_or(0);
  if (page == 0) {
    return device.freeBytes() < 2 * pageSize ? nullptr : "Creating a page failed with memory free.";
  }
  std::size_t mapped = 0;
  const ScopeExit releasePage([&] {
    if (mapped != 0) device.unmapPages(range, mapped, pageSize);
    device.releasePage(page, pageSize);
  });
  for (; mapped < 2; ++mapped) {
    if (!device.mapPages(range + mapped * pageSize, &page, 1, pageSize)) {
      return "Mapping a page and granting access to it failed: out of memory.";
    }
  }
  if (showsWrite(device, range, range + pageSize)) return nullptr;
  return "A write to a page did not show at its second address.";
}

}  // namespace

PageSupport probeByAliasing(Device& device, Size granularity) {
  try {
    const char* problem = probe(device, granularity);
    if (problem != nullptr) return {0, problem};
    device.requireHealthy();
  } catch (const Error& error) {
    return {0, error.what()};
  }
  return {granularity, {}};
}

}  // namespace vrampool
