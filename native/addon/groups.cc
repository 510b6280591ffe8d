// Groups as people see them, for lib/native/groups.ts.
#include "addon/groups.h"

#include "addon/binding.h"
#include "group/directory.h"
#include "runtime/refusals.h"

namespace vrampool::addon {

void describe(Fields& fields, const MemberStats::Model& model) {
  fields.set("name", model.name).set("state", model.state).set("deviceBytes", model.bytes);
}

void describe(Fields& fields, const MemberStats& member) {
  fields.set("pid", member.pid)
      .set("self", member.self)
      .set("responsive", member.responsive)
      .set("reservedBytes", member.reservedBytes)
      .set("keptBytes", member.keptBytes)
      .set("waitingBytes", member.waitingBytes)
      .set("reserveBytes", member.reserveBytes)
      .set("limitBytes", member.limitBytes)
      .set("models", member.models);
}

void describe(Fields& fields, const GroupStats& group) {
  fields.set("name", group.name)
      .set("device", group.device)
      .set("limitBytes", group.limitBytes)
      .set("reservedBytes", group.reservedBytes)
      .set("members", group.members);
}

void describe(Fields& fields, const group::MemberStatus::Model& model) {
  describe(fields, static_cast<const MemberStats::Model&>(model));
  fields.set("savedBytes", model.savedBytes)
      .set("budgetBytes", model.budgetBytes)
      .set("pinned", model.pinned)
      .set("wakes", model.wakes)
      .set("movingMs", model.movingMs);
}

void describe(Fields& fields, const group::MemberStatus& member) {
  describe(fields, member.stats);
  fields.set("models", member.models)
      .set("unlistedModels", member.unlistedModels)
      .set("queueDepth", member.queueDepth)
      .setOrNull("waitingFor", causeName(member.waitingFor));
}

void describe(Fields& fields, const group::GroupStatus& group) {
  describe(fields, group.stats);
  fields.set("members", group.members);
}

namespace {

const Binding kBinding("groups", [](Exports& exports) {
  exports.add("names", [] { return group::namedGroups(); });
  exports.add("status", [](const std::string& name) { return group::readStatus(name); });
});

}  // namespace
}  // namespace vrampool::addon
