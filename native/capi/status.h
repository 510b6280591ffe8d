// Turns exceptions into the statuses and messages of the C ABI.
#pragma once

#include "vrampool.h"

namespace vrampool {

/// Sets this thread's message, and gives `status` back.
vrampool_status fail(vrampool_status status, const char* message) noexcept;
/// The same for the exception that is being handled.
vrampool_status failWithCurrentException() noexcept;

const char* lastError() noexcept;
const char* statusName(vrampool_status status) noexcept;

template <typename Body>
vrampool_status guarded(const Body& body) noexcept {
  try {
    body();
    return VRAMPOOL_OK;
  } catch (...) {
    return failWithCurrentException();
  }
}

}  // namespace vrampool
