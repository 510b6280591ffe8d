// What the supply means for one request.
#pragma once

#include "scheduler/supply.h"

namespace vrampool::scheduler {

enum class Prospect : std::uint8_t {
  Fits,        ///< It can start now.
  Gathers,     ///< Room comes without any later request being served.
  OwnLimit,    ///< Its tag's or its model's limit admits it once running work has ended.
  Blocked,     ///< The room is held by work that waits itself.
  Unpromised,  ///< Only frees that nobody has promised could help.
  Impossible,  ///< It would not fit if all but the pinned models had left.
};

struct Assessment {
  Prospect prospect;
  Cause cause = Cause::None;
  Bytes need = 0;        ///< In whole pages, with what its model lacks.
  Bytes margin = 0;      ///< What it could have without any such free, less what it needs.
  Bytes fromStores = 0;  ///< Tensors leave only for what nothing else can give.
  /// Only unpromised frees could help, but those of the requests that passed it would be enough.
  bool awaitsPassers = false;
};

Assessment assess(const Supply& supply, const Waiter& waiter);
/// The same for a use that was refused. It waits for no work but its own store's.
Assessment assessUse(const Supply& supply, const Waiter& waiter);
/// What it could have if only the work around it stayed.
Bytes roomBesideFamily(const Supply& supply, const Waiter& waiter);

}  // namespace vrampool::scheduler
