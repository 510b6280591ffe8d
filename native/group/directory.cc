#include "group/directory.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include "group/member.h"

namespace vrampool::group {
namespace {

/// A writer may have stopped halfway.
constexpr int kReadings = 8;
/// A pool's statistics have this many of each member's models.
constexpr std::size_t kModelsInStats = 16;

template <std::size_t Words>
void write(Text<Words>& shared, const std::string& text) {
  std::array<std::uint64_t, Words> words{};
  std::size_t size = std::min(text.size(), sizeof words);
  while (size > 0 && (text[size] & 0xc0) == 0x80) size--;  // Not inside a character.
  std::memcpy(words.data(), text.data(), size);
  std::copy(words.begin(), words.end(), shared.begin());
}

template <std::size_t Words>
std::string read(const Text<Words>& shared) {
  std::array<std::uint64_t, Words> words{};
  std::copy(shared.begin(), shared.end(), words.begin());
  std::string text(sizeof words, '\0');
  std::memcpy(text.data(), words.data(), sizeof words);
  return text.substr(0, text.find('\0'));
}

MemberStatus::Model read(const SharedModel& model) {
  const auto state = std::min(model.state.load(), std::uint64_t(ModelState::Closed));
  return {{read(model.name), modelStateName(ModelState(state)), model.bytes},
          {model.pinned != 0, model.budgetBytes, model.wakes,
           static_cast<double>(model.movingMicroseconds) / 1000},
          model.savedBytes};
}

std::vector<MemberStatus::Model> modelsOf(const Slot& slot, std::size_t most) {
  std::vector<MemberStatus::Model> models;
  for (int reading = 0; reading < kReadings; reading++) {
    const std::uint64_t edition = slot.edition;
    models.resize(std::min<std::size_t>(slot.modelCount, most));
    for (std::size_t i = 0; i < models.size(); i++) models[i] = read(slot.models[i]);
    if (edition % 2 == 0 && slot.edition == edition) break;
    std::this_thread::yield();
  }
  return models;
}

MemberStatus statusOf(const Slot& slot) {
  using scheduler::Cause;
  return {describeMember(slot), modelsOf(slot, kListedModels),
          excess(slot.modelCount, kListedModels), slot.queueDepth,
          Cause(std::min(slot.waitingFor.load(), std::uint64_t(Cause::Device)))};
}

}  // namespace

void introduce(Slot& slot, const std::string& device) {
  slot.pid = getpid();
  write(slot.deviceName, device);
  slot.edition = slot.modelCount = slot.queueDepth = slot.waitingFor = 0;
}

void writeListing(Slot& slot, Listing listing) {
  std::vector<ModelStats>& models = listing.models;
  std::stable_sort(models.begin(), models.end(), ModelStats::holdsMore);
  slot.edition++;
  for (std::size_t i = 0; i < std::min(models.size(), kListedModels); i++) {
    SharedModel& shared = slot.models[i];
    const ModelUse& use = listing.uses[models[i].id];
    shared.state = std::uint64_t(models[i].state);
    shared.pinned = use.pinned ? 1 : 0;
    shared.bytes = models[i].heldBytes();
    shared.savedBytes = models[i].savedBytes;
    shared.budgetBytes = use.budgetBytes;
    shared.wakes = use.wakes;
    shared.movingMicroseconds = static_cast<std::uint64_t>(use.movingMs * 1000);
    write(shared.name, models[i].name);
  }
  slot.modelCount = models.size();
  slot.queueDepth = listing.queueDepth;
  slot.waitingFor = std::uint64_t(listing.waitingFor);
  slot.edition++;
}

MemberStats describeMember(const Slot& slot) {
  const scheduler::Row row = slot.row();
  const scheduler::Holdings& holdings = row.holdings;
  MemberStats member;
  member.pid = slot.pid;
  member.reservedBytes = slot.held;
  member.reserveBytes = slot.reserve;
  member.limitBytes = slot.limit;
  member.responsive = !slot.silent();
  const scheduler::Bytes kept = holdings.used - holdings.leaving - holdings.idle -
                                holdings.unloadable - holdings.busy - holdings.work;
  member.keptBytes =
      !member.responsive
          ? member.reservedBytes
          : std::min(member.reservedBytes,
                     std::max(member.reserveBytes,
                              static_cast<Size>(std::max<scheduler::Bytes>(kept, 0))));
  member.waitingBytes =
      excess(static_cast<Size>(holdings.used + row.waitingBytes), member.reservedBytes);
  if (row.waitingBytes == 0) member.waitingBytes = 0;
  const std::vector<MemberStatus::Model> models = modelsOf(slot, kModelsInStats);
  member.models.assign(models.begin(), models.end());
  return member;
}

std::vector<GroupStatus> readStatus(const std::string& group) {
  const GroupFile file(group, "", GroupFile::IfMissing::Fail);
  const auto lives = [&](std::size_t index) {
    return file[index].device != 0 && file.isLocked(index);
  };
  const Clock::time_point deadline = Clock::now() + kSilence;
  std::array<std::uint64_t, kSlots> answered{};
  for (std::size_t index = 0; index < file.used(); index++) {
    if (!lives(index)) continue;
    answered[index] = file[index].answered;
    file[index].listWanted = 1;
    file[index].ask();
  }
  std::map<std::string, GroupStatus> byDevice;
  for (std::size_t index = 0; index < file.used(); index++) {
    Slot& slot = file[index];
    const auto owes = [&] {
      return slot.listWanted != 0 || (slot.owes() && slot.answered == answered[index]);
    };
    while (lives(index) && owes() && !slot.silent() && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (lives(index) && slot.answered == answered[index]) slot.silentAfter = answered[index] + 1;
    if (!lives(index)) continue;
    const std::string device = read(slot.deviceName);
    GroupStatus& status = byDevice.try_emplace(device, GroupStatus{{group, device}}).first->second;
    status.stats.add(status.members.emplace_back(statusOf(slot)).stats);
  }
  std::vector<GroupStatus> all;
  all.reserve(byDevice.size());
  for (auto& [device, status] : byDevice) all.push_back(std::move(status));
  return all;
}

}  // namespace vrampool::group
