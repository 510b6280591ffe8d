// Everything that an open pool consists of, and that closing it gives back.
#pragma once

#include <memory>

#include "alloc/arena/reservations.h"
#include "pool/arenas.h"
#include "pool/bounds.h"
#include "pool/graphs.h"
#include "pool/runtime_calls.h"

namespace vrampool {

/// Each part keeps its own state, and refers only to parts that come before it. The pool's one lock
/// guards all of them but the device and the swap store, which are thread-safe.
struct Parts {
  Parts(std::shared_ptr<Device> opened, const Setup& setup, bool mixedPages)
      : device(std::move(opened)),
        store(*device,
              {setup.config().layout == Layout::Segments, setup.config().pageSize, mixedPages}),
        quota(ledger, setup.config().limit),
        bounds(setup, quota, store),
        swapStore(*device, setup.config().sleepLimit, setup.config().sharedSleepLimit,
                  setup.config().sleepDir),
        arenas(setup.config(), records, streams, store, quota, models) {}

  const std::shared_ptr<Device> device;
  Notifier notifier;
  RecordTable records;
  Streams streams{*device};
  RuntimeCalls calls{streams};
  PageStore store;
  Ledger ledger;
  Quota quota;
  Bounds bounds;
  SwapStore swapStore;
  ModelTable models{ledger, quota, store, notifier};
  Arenas arenas;
  Reservations reservations{arenas.shared(), records};
  Graphs graphs{streams};
};

}  // namespace vrampool
