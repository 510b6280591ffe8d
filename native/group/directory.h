// What a group's file says to people: who is in it, and with which models.
#pragma once

#include <string>
#include <vector>

#include "alloc/physical/allotment.h"
#include "group/group_file.h"
#include "pool/stats.h"

namespace vrampool::group {

/// For a slot's new occupant.
void introduce(Slot& slot, const std::string& device);
/// Those with the most on the device, if they are too many.
void listModels(Slot& slot, std::vector<ModelStats> models);
MemberStats describeMember(const Slot& slot);

/// Has the members bring their figures up to date, and gives them device by device. It does not
/// join the group. Throws Error(Config) if there is no such group.
std::vector<GroupStats> readStatus(const std::string& group);

}  // namespace vrampool::group
