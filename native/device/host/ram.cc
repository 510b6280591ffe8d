#include "device/host/ram.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

namespace vrampool::host {
namespace {

/// None for a missing file, and for "max".
std::optional<Size> readNumber(const std::string& path) {
  std::ifstream file(path);
  Size value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

/// The number on the line that starts with the word `key`.
std::optional<Size> readField(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  const std::string start = key + ' ';
  for (std::string line; std::getline(file, line);) {
    if (line.rfind(start, 0) != 0) continue;
    Size value = 0;
    if (std::istringstream(line.substr(key.size())) >> value) return value;
  }
  return std::nullopt;
}

bool listsMemory(const std::string& commaList) {
  return ("," + commaList + ",").find(",memory,") != std::string::npos;
}

/// The process's group, from lines such as "4:memory:/a/b" (v1) and "0::/a/b" (v2).
std::optional<std::string> groupPath(const std::string& root, bool unified) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (unified ? controllers.empty() : listsMemory(controllers)) return path;
  }
  return std::nullopt;
}

struct Mount {
  std::string group;  ///< The group that appears at the mount point.
  std::string point;
  bool unified = false;
};

std::optional<Mount> parseMemoryMount(const std::string& line) {
  const std::size_t separator = line.find(" - ");
  if (separator == std::string::npos) return std::nullopt;
  Mount mount;
  std::string skipped;
  std::string type;
  std::string options;
  std::istringstream(line) >> skipped >> skipped >> skipped >> mount.group >> mount.point;
  std::istringstream(line.substr(separator + 3)) >> type >> skipped >> options;
  mount.unified = type == "cgroup2";
  if (!mount.unified && (type != "cgroup" || !listsMemory(options))) return std::nullopt;
  return mount;
}

/// A container often has its own group mounted as the top of the tree.
std::string pathBelow(const std::string& top, const std::string& path) {
  if (path == "/" || path.rfind("/..", 0) == 0) return "";
  if (top == "/") return path;
  return path.rfind(top + '/', 0) == 0 ? path.substr(top.size()) : "";
}

Size systemBytes(int pagesName) {
  return static_cast<Size>(sysconf(pagesName)) * static_cast<Size>(sysconf(_SC_PAGESIZE));
}

}  // namespace

Ram::Ram(std::string root) : root_(std::move(root)) {
  const auto kib = readField(root_ + "/proc/meminfo", "MemTotal:");
  total_ = kib ? *kib * kKiB : systemBytes(_SC_PHYS_PAGES);

  std::ifstream mounts(root_ + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const auto mount = parseMemoryMount(line);
    if (!mount) continue;
    if (const auto path = groupPath(root_, mount->unified)) {
      addLimitingGroups(root_ + mount->point, pathBelow(mount->group, *path), mount->unified);
    }
  }
  for (const Group& group : groups_) total_ = std::min(total_, group.limit);
}

void Ram::addLimitingGroups(const std::string& mountPoint, std::string path, bool unified) {
  for (;;) {
    const std::string folder = mountPoint + path;
    const auto limit = readNumber(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
    if (limit && *limit < total_) groups_.push_back({folder, unified, *limit});
    const std::size_t slash = path.rfind('/');
    if (slash == std::string::npos) return;
    path.erase(slash);
  }
}

Size Ram::available() const {
  const auto kib = readField(root_ + "/proc/meminfo", "MemAvailable:");
  Size least = std::min(total_, kib ? *kib * kKiB : systemBytes(_SC_AVPHYS_PAGES));
  for (const Group& group : groups_) {
    const std::string stat = group.folder + "/memory.stat";
    const std::string prefix = group.unified ? "" : "total_";
    const Size cache = readField(stat, prefix + "active_file").value_or(0) +
                       readField(stat, prefix + "inactive_file").value_or(0);
    const Size used =
        readNumber(group.folder + (group.unified ? "/memory.current" : "/memory.usage_in_bytes"))
            .value_or(0);
    least = std::min(least, excess(group.limit, excess(used, cache)));
  }
  return least;
}

}  // namespace vrampool::host
