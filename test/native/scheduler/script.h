// Feeds events to a scheduler, and gives its actions as text. A test sets the figures by hand.
#pragma once

#include <gtest/gtest.h>

#include "scheduler/describe.h"
#include "scheduler/step.h"

namespace vrampool::scheduler {

/// A pool of 10 pages of one byte. Tickets count from 1.
class Script : public testing::Test {
 protected:
  Script() {
    memory.page = 1;
    memory.limit = 10;
  }

  /// The actions, with each Look answered. It leaves out polls, and what only tells other members.
  std::string on(Event event) {
    std::string text;
    asked.clear();
    for (bool looks = true; looks; event = MemoryChanged{snapshot()}) {
      Actions actions;
      step(state, event, actions);
      looks = false;
      for (const Action& action : actions) {
        using Type = Action::Type;
        looks = looks || action.type == Type::Look;
        if (action.type == Type::Ask) asked.insert(action.ticket);
        const bool polls = action.type == Type::SetTimer && action.timer == TimerKind::Poll;
        if (polls || action.type == Type::Look || action.type == Type::Publish ||
            action.type == Type::Ask)
          continue;
        text += (text.empty() ? "" : ", ") + proof::describe(action);
      }
    }
    return text;
  }

  std::string submit(Request request) {
    counters_.stamp(request, 0);
    return on(Submit{request, !memory.peers.empty()});
  }

  /// With nobody waiting, a request is simply tried. This one finds no room.
  std::string submitInVain(const Request& request) {
    const std::string first = submit(request);
    EXPECT_EQ(first.substr(0, 6), "Grant ");
    return on(Refused{counters_.tickets});
  }

  /// Starts work that fits.
  Ticket run(const Request& request) {
    const std::string first = submit(request);
    EXPECT_EQ(first.substr(0, 6), "Grant ");
    memory.work += request.bytes;
    EXPECT_EQ(on(Granted{counters_.tickets}), "");
    return counters_.tickets;
  }

  /// Defines the next model, loaded, with `present` of its `size` pages on the device.
  void addModel(Bytes size, Bytes present, const Definition& definition = {}) {
    const auto id = static_cast<EvictableId>(memory.models.size() + 1);
    on(Define{id, definition});
    memory.models.push_back({id, present, size - present, present < size});
    state.evictables.at(id).phase = Phase::Loaded;
    state.evictables.at(id).footprint = memory.models.back();
  }

  void setPresent(EvictableId id, Bytes present) {
    Footprint& model = memory.models[id - 1];
    model.absent += model.present - present;
    model.present = present;
    model.asleep = model.absent > 0;
  }

  [[nodiscard]] Cause causeOf(Ticket ticket) const { return state.waiters.at(ticket).cause; }

  static Request budget(Bytes bytes) { return {Kind::Budget, bytes}; }
  static Request lease(EvictableId model, Bytes bytes) { return {Kind::Lease, bytes, model}; }
  template <class Value, class Given>
  static Request with(Request request, Value Request::*field, Given value) {
    request.*field = value;
    return request;
  }
  static Request within(Ticket parent, Bytes holds, const Request& request) {
    return with(with(request, &Request::parent, parent), &Request::parentHolds, holds);
  }

  State state;
  Snapshot memory;         ///< Its sums are filled in.
  std::set<Ticket> asked;  ///< The members that the last event asked for a row.

 private:
  [[nodiscard]] Snapshot snapshot() const {
    Snapshot now = memory;
    now.used = now.work + now.buffers;
    for (const Footprint& model : now.models) now.used += model.present;
    now.held = std::max(now.held, now.used);
    now.ticket = counters_.tickets;
    now.tick = counters_.ticks;
    return now;
  }

  Counters<std::uint64_t> counters_{};
};

}  // namespace vrampool::scheduler
