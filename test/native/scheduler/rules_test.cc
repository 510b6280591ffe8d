// The scheduler's rules, one by one: events in, actions out.
#include "native/scheduler/script.h"

namespace vrampool::scheduler {
namespace {

using SchedulerRules = Script;

Definition pinned() { return {kNoOwner, false, true}; }
Request miss(Bytes bytes) {
  return {Kind::Miss, bytes, kNoEvictable, kNoTag, kNoOwner, Reach::Idle};
}

// Room.

TEST_F(SchedulerRules, OnlyTheMissingPagesOfAnIdleModelLeave) {
  addModel(8, 8);
  EXPECT_EQ(submitInVain(budget(3)), "Evict model=1 bytes=1");
  EXPECT_EQ(causeOf(1), Cause::Transfer);
  setPresent(1, 7);
  EXPECT_EQ(on(Done{1}), "Grant 1 bytes=3");
}

TEST_F(SchedulerRules, AnIdleModelGivesWayBeforeWorkIsAwaited) {
  addModel(4, 4);
  run(budget(6));
  EXPECT_EQ(submitInVain(budget(4)), "Evict model=1 bytes=4");
}

TEST_F(SchedulerRules, AVictimThatALaterOneMakesUnnecessaryStays) {
  addModel(2, 2);
  addModel(8, 8);
  EXPECT_EQ(submitInVain(budget(5)), "Evict model=2 bytes=5");
}

TEST_F(SchedulerRules, ALeasedModelLeavesOnlyOnceItsLeaseHasEnded) {
  addModel(8, 8);
  const Ticket running = run(lease(1, 0));
  EXPECT_EQ(submitInVain(budget(4)), "");
  EXPECT_EQ(causeOf(2), Cause::Work);
  EXPECT_EQ(submit(lease(1, 0)), "");
  EXPECT_EQ(on(Release{running}), "Evict model=1 bytes=2");
}

TEST_F(SchedulerRules, AWakeKeepsItsRoomUntilItsLeaseHasIt) {
  addModel(6, 0);
  EXPECT_EQ(submit(lease(1, 4)), "Restore model=1");
  EXPECT_EQ(submit(with(budget(8), &Request::priority, 1)), "");
  setPresent(1, 6);
  EXPECT_EQ(on(Done{1}), "Grant 1 bytes=4");
}

TEST_F(SchedulerRules, AModelOfHigherPrioritySparesNoOtherAndServesUntilAWakeNeedsItsPages) {
  addModel(6, 6, {kNoOwner, false, false, false, 1});
  addModel(3, 3);
  addModel(5, 0);
  state.evictables.at(1).peaksOf(false).add(1);
  EXPECT_EQ(submit(lease(3, 0)), "Evict model=2 bytes=3, Restore model=3 bytes=3");
  setPresent(2, 0);
  EXPECT_EQ(on(Done{2}), "");
  EXPECT_EQ(submit(with(lease(1, 1), &Request::priority, 1)), "Grant 2 bytes=1");
  memory.work = 1;
  EXPECT_EQ(on(Granted{2}), "");
  setPresent(3, 3);
  EXPECT_EQ(on(Failed{3, Failed::Why::NoRoom}), "");
  memory.work = 0;
  EXPECT_EQ(on(Release{2}), "Evict model=1 bytes=1, Restore model=3");
}

TEST_F(SchedulerRules, WhatCannotFitBesidePinnedModelsFailsAtOnce) {
  addModel(4, 4, pinned());
  EXPECT_EQ(submitInVain(budget(7)), "Fail 1 NoRoom");
}

TEST_F(SchedulerRules, AModelThatCannotBeSavedIsUnloadedInstead) {
  addModel(8, 8, {kNoOwner, false, false, true});
  EXPECT_EQ(submitInVain(budget(4)), "Evict model=1 bytes=2");
  EXPECT_EQ(on(Failed{1, Failed::Why::NoRoom}), "Unload model=1");
  EXPECT_EQ(on(Done{1}), "Clear model=1");
}

TEST_F(SchedulerRules, AMissTakesIdlePagesButNeverWaitsForWork) {
  addModel(4, 4);
  run(budget(6));
  EXPECT_EQ(submit(miss(5)), "Fail 2 NoRoom");
  EXPECT_EQ(submit(miss(3)), "Evict model=1 bytes=3");
}

TEST_F(SchedulerRules, AMissDoesNotWaitForTheOwnerOfAModel) {
  addModel(8, 8, {kNoOwner, false, false, true});
  memory.models[0].movable = false;
  EXPECT_EQ(submitInVain(budget(4)), "Unload model=1");
  EXPECT_EQ(submit(miss(3)), "Fail 2 NoRoom");
}

TEST_F(SchedulerRules, ARefusedLoadWaitsForItsLowerBoundAndIsRepeatedAlone) {
  on(Define{1, {}});
  const Ticket running = run(budget(6));
  EXPECT_EQ(submit(lease(1, 0)), "Load model=1");
  EXPECT_EQ(on(Failed{1, Failed::Why::NoRoom, 7}), "Clear model=1");
  EXPECT_EQ(on(Done{1}), "");
  memory.work = 0;
  EXPECT_EQ(on(Release{running}), "Load model=1 bytes=7");
  memory.work = 7;
  EXPECT_EQ(submit(budget(1)), "");
}

// Order.

TEST_F(SchedulerRules, BudgetsAreServedByPriorityAndThenInOrderOfArrival) {
  const Ticket running = run(budget(8));
  EXPECT_EQ(submitInVain(budget(5)), "");
  EXPECT_EQ(submit(budget(1)), "");
  EXPECT_EQ(submit(with(budget(4), &Request::priority, 1)), "");
  memory.work = 0;
  EXPECT_EQ(on(Release{running}), "Grant 4 bytes=4");
  memory.work = 4;
  EXPECT_EQ(on(Granted{4}), "Grant 2 bytes=5");
  memory.work = 9;
  EXPECT_EQ(on(Granted{2}), "Grant 3 bytes=1");
}

TEST_F(SchedulerRules, ATagAtItsLimitHoldsUpNoOtherTag) {
  const Request tagged = with(budget(2), &Request::tag, 1);
  run(tagged);
  memory.tags[1] = {2, 0};
  EXPECT_EQ(submitInVain(tagged), "");
  EXPECT_EQ(submit(budget(3)), "Grant 3 bytes=3");
}

TEST_F(SchedulerRules, AModelsOwnLimitMakesItsLeasesWaitOrFail) {
  addModel(2, 2);
  run(lease(1, 3));
  memory.models[0].limit = Share{4, 1};
  EXPECT_EQ(submitInVain(lease(1, 5)), "Fail 2 NoRoom");
  EXPECT_EQ(submitInVain(lease(1, 2)), "");
  EXPECT_EQ(causeOf(3), Cause::Work);
}

TEST_F(SchedulerRules, LeasesOfUnknownSizeRunOneAtATimeForHalfASecond) {
  addModel(1, 1);
  addModel(1, 1);
  EXPECT_EQ(submit(with(lease(1, 0), &Request::sizing, Sizing::Learned)),
            "Grant 1, SetTimer Probe ms=500");
  EXPECT_EQ(on(Granted{1}), "");
  EXPECT_EQ(submit(with(lease(2, 0), &Request::sizing, Sizing::Learned)), "");
  EXPECT_EQ(on(Timer{TimerKind::Probe, 0, 3}), "Grant 2, SetTimer Probe ms=500");
}

TEST_F(SchedulerRules, AStreamKeepsItsModelBetweenLeasesDuringItsTurn) {
  addModel(8, 0);
  EXPECT_EQ(submit(with(lease(1, 0), &Request::streaming, true)), "Restore model=1");
  setPresent(1, 8);
  EXPECT_EQ(on(Done{1, 10}), "SetTimer Turn for=1 ms=40, Grant 1");
  EXPECT_EQ(on(Granted{1}), "");
  EXPECT_EQ(submitInVain(budget(5)), "");
  EXPECT_EQ(on(Release{1}), "SetTimer Linger for=1 ms=25");
  EXPECT_EQ(on(Timer{TimerKind::Turn, 1}), "Evict model=1 bytes=3");
}

TEST_F(SchedulerRules, AFullQueueRefusesOnlyWhatWouldWait) {
  on(QueueLimitChanged{1});
  run(budget(8));
  EXPECT_EQ(submitInVain(budget(5)), "");
  EXPECT_EQ(submit(budget(5)), "Fail 3 QueueFull work");
}

// Nesting.

TEST_F(SchedulerRules, NestedWorkHasItsRootsPlaceInLine) {
  const Ticket root = run(budget(6));
  EXPECT_EQ(submitInVain(budget(10)), "");
  EXPECT_EQ(submit(within(root, 6, budget(4))), "Grant 3 bytes=4");
}

TEST_F(SchedulerRules, WhereAllWorkWaitsTheYoungestNestedWaiterFails) {
  const Ticket first = run(budget(4));
  const Ticket second = run(budget(4));
  EXPECT_EQ(submitInVain(within(first, 4, budget(5))), "");
  EXPECT_EQ(submit(within(second, 4, budget(5))), "Fail 4 Deadlock work");
}

TEST_F(SchedulerRules, NestedWorkThatAFreeWouldServeWaitsForOne) {
  memory.buffers = 5;
  const Ticket root = run(budget(2));
  EXPECT_EQ(submitInVain(within(root, 2, budget(4))), "SetTimer Patience for=2 ms=500");
  EXPECT_EQ(causeOf(2), Cause::Buffers);
  memory.buffers = 0;
  EXPECT_EQ(on(Changed{}), "Grant 2 bytes=4");
}

TEST_F(SchedulerRules, AHiddenLeaseGoesFirstAndDropsAnEstimateThatOnlyWorkCouldGive) {
  addModel(6, 6);
  run(lease(1, 4));
  EXPECT_EQ(submitInVain(budget(10)), "");
  const Request decode = with(lease(1, 2), &Request::hidden, true);
  EXPECT_EQ(submit(with(decode, &Request::sizing, Sizing::Preferred)), "Grant 3");
}

TEST_F(SchedulerRules, AModelCannotBePutToSleepFromWithinItsOwnLease) {
  addModel(6, 6);
  const Ticket running = run(lease(1, 0));
  EXPECT_EQ(submit(within(running, 0, {Kind::Sleep, 0, 1})), "Fail 2 Circular");
  EXPECT_EQ(submit({Kind::Sleep, 0, 1}), "");
  EXPECT_EQ(on(Release{running}), "Evict model=1 all");
  setPresent(1, 0);
  EXPECT_EQ(on(Done{1}), "Grant 3");
}

// Waits that nobody has promised to end.

TEST_F(SchedulerRules, AHeadThatOnlyFreesCouldHelpIsPassedAfterHalfASecond) {
  memory.buffers = 6;
  EXPECT_EQ(submitInVain(with(budget(8), &Request::timed, true)), "SetTimer Patience for=1 ms=500");
  EXPECT_EQ(submit(budget(1)), "");
  memory.buffers = 5;
  EXPECT_EQ(on(Changed{}), "");
  EXPECT_EQ(on(Timer{TimerKind::Patience, 1}), "SetTimer Patience for=1 ms=500");
  EXPECT_EQ(on(Timer{TimerKind::Patience, 1}), "ResetTally, Grant 2 bytes=1");
  memory.work = 1;
  EXPECT_EQ(on(Granted{2}), "");
  EXPECT_EQ(on(Expire{1}), "Fail 1 TimedOut buffers");
}

TEST_F(SchedulerRules, ItHoldsTheLineAgainOnceOnlyItsPassersAreInItsWay) {
  memory.buffers = 6;
  EXPECT_EQ(submitInVain(budget(8)), "SetTimer Patience for=1 ms=500");
  EXPECT_EQ(on(Timer{TimerKind::Patience, 1}), "ResetTally");
  memory.buffers = memory.acquired = 3;
  EXPECT_EQ(on(Changed{}), "SetTimer Patience for=1 ms=1000");
  EXPECT_EQ(submit({Kind::Buffers, 1}), "");
}

TEST_F(SchedulerRules, WithNoTimeoutItGivesUpOnTheDeviceAfterThreeSeconds) {
  memory.obtainable = 4;
  EXPECT_EQ(submitInVain(budget(8)), "SetTimer Patience for=1 ms=500");
  EXPECT_EQ(on(Timer{TimerKind::Patience, 1}), "ResetTally, SetTimer GiveUp for=1 ms=3000");
  EXPECT_EQ(on(Timer{TimerKind::GiveUp, 1}), "Fail 1 NoRoom device");
}

// Owners.

TEST_F(SchedulerRules, ARemovedModelFailsItsLeasesAndIsForgottenOnceCleared) {
  addModel(6, 0);
  run(budget(8));
  EXPECT_EQ(submit(lease(1, 0)), "");
  EXPECT_EQ(on(Remove{1}), "Fail 2 Closed work, Clear model=1");
  EXPECT_EQ(on(Done{1}), "Forget model=1");
}

TEST_F(SchedulerRules, AnOwnerThatEndsGivesUpItsWorkAndItsPlaces) {
  run(with(budget(8), &Request::owner, 7));
  EXPECT_EQ(submitInVain(with(budget(9), &Request::owner, 7)), "");
  EXPECT_EQ(submit(budget(9)), "");
  memory.work = 0;
  EXPECT_EQ(on(OwnerGone{7}), "Grant 3 bytes=9");
}

// Groups.

class SchedulerGroupRules : public Script {
 protected:
  SchedulerGroupRules() {
    memory.grouped = true;
    memory.peers.push_back({1, 0, memory.limit, 0, false, {}});
  }
  Peer& peer() { return memory.peers[0]; }
};

TEST_F(SchedulerGroupRules, AMemberMakesRoomForTheHeadOfAnother) {
  addModel(6, 6);
  memory.held = 9;
  peer().row.waits = 1;
  peer().row.head = {{0, 1, 1}, 7, 10, 0, 1};
  EXPECT_EQ(on(Changed{}), "Trim bytes=6, Evict model=1 bytes=3");
}

TEST_F(SchedulerGroupRules, ItGivesUpCacheForWhatAThirdHasPromisedToo) {
  memory.held = 2;
  memory.peers.push_back({2, 1, memory.limit, 0, false, {}});
  Row& third = memory.peers[1].row;
  third.waits = peer().row.waits = 1;
  third.holdings.held = 1;
  third.holdings.used = 4;
  peer().row.head = {{0, 1, 1}, 6, 10, 0, 1};
  EXPECT_EQ(on(Changed{}), "Trim");
}

TEST_F(SchedulerGroupRules, AMissTakesIdlePagesAlthoughMoreIsPromisedThanThereIs) {
  addModel(4, 4);
  peer().held = peer().row.holdings.held = 6;
  peer().row.holdings.used = peer().row.holdings.work = 10;
  peer().row.asOf = 1;
  EXPECT_EQ(submit(miss(1)), "Evict model=1 bytes=4");
}

TEST_F(SchedulerGroupRules, NobodyLeavesOnTheWordOfAStaleRow) {
  addModel(4, 4);
  peer().held = peer().row.holdings.held = peer().row.holdings.used = peer().row.holdings.pinned =
      6;
  EXPECT_EQ(submit(budget(3)), "");
  EXPECT_EQ(causeOf(1), Cause::Member);
  peer().row.asOf = 1;
  EXPECT_EQ(on(Changed{}), "Evict model=1 bytes=3");
}

TEST_F(SchedulerGroupRules, TheFirstWaiterWatchesAMemberThatHasOnlyPromisedRoom) {
  peer().row.waits = peer().row.holdings.running = 1;
  peer().row.holdings.used = peer().row.holdings.work = 8;
  EXPECT_EQ(submit(budget(3)), "");
  EXPECT_EQ(on(Timer{TimerKind::Poll, 0}), "");
  EXPECT_EQ(asked, std::set<Ticket>{peer().member});
  memory.peers.clear();
  EXPECT_EQ(on(Timer{TimerKind::Poll, 0}), "Grant 1 bytes=3");
}

TEST_F(SchedulerGroupRules, NobodyWaitsBehindASilentMember) {
  peer().row.waits = 1;
  peer().row.hardBarrier = kFirstRank;
  EXPECT_EQ(submit(budget(3)), "");
  peer().silent = true;
  EXPECT_EQ(on(Timer{TimerKind::Poll, 0}), "Grant 1 bytes=3");
}

}  // namespace
}  // namespace vrampool::scheduler
