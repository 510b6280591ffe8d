// What a group's file says to people: who is in it, and with which models.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "alloc/physical/allotment.h"
#include "group/group_file.h"
#include "pool/stats.h"

namespace vrampool::group {

/// What a pool's queue knows of a model.
struct ModelUse {
  bool pinned = false;
  Size budgetBytes = 0;
  std::uint64_t wakes = 0;
  double movingMs = 0;
};

/// What a member writes for people.
struct Listing {
  std::vector<ModelStats> models;
  std::map<ModelId, ModelUse> uses{};
  std::uint64_t queueDepth = 0;
  scheduler::Cause waitingFor = scheduler::Cause::None;
};

/// A listing as it is read. It tells more than a pool's statistics tell of the other members.
struct MemberStatus {
  struct Model : MemberStats::Model, ModelUse {
    Size savedBytes = 0;
  };
  MemberStats stats;
  std::vector<Model> models{};
  std::uint64_t unlistedModels = 0;
  std::uint64_t queueDepth = 0;
  scheduler::Cause waitingFor = scheduler::Cause::None;
};

struct GroupStatus {
  GroupStats stats;
  std::vector<MemberStatus> members{};
};

/// For a slot's new occupant.
void introduce(Slot& slot, const std::string& device);
/// Where the models are too many, those with the most on the device are listed.
void writeListing(Slot& slot, Listing listing);
MemberStats describeMember(const Slot& slot);

/// Has the members bring their figures up to date, and gives them device by device. It does not
/// join the group. Throws Error(Config) if there is no such group.
std::vector<GroupStatus> readStatus(const std::string& group);

}  // namespace vrampool::group
