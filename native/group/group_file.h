// A group's file: finding, checking and mapping it, and the locks and futexes in it.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "group/layout.h"

namespace vrampool::group {

/// The groups that this user has made by name.
std::vector<std::string> namedGroups();

/// Thread-safe, but for occupy() and vacate().
class GroupFile {
 public:
  enum class IfMissing : std::uint8_t { Create, Fail };

  /// Throws Error(Config), naming `origin`, unless it is a group's file that is safe to use.
  GroupFile(const std::string& group, const std::string& origin, IfMissing ifMissing);
  GroupFile(const GroupFile&) = delete;
  GroupFile& operator=(const GroupFile&) = delete;
  ~GroupFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] Contents& contents() const { return *contents_; }
  [[nodiscard]] Slot& operator[](std::size_t index) const { return contents_->slots[index]; }
  [[nodiscard]] std::size_t used() const;

  /// Locks the first free slot, until vacate() or the end of the process.
  std::size_t occupy();
  void vacate() noexcept;
  /// Not in a forked child, which must leave its parent's slot alone.
  [[nodiscard]] bool occupies() const { return lock_ >= 0; }
  [[nodiscard]] bool isLocked(std::size_t index) const;
  /// If so, newcomers make another file, and another group.
  [[nodiscard]] bool unlinked() const;

 private:
  class Locks;

  using Header = std::array<std::uint64_t, 2>;  ///< The version and the magic number.

  void check(bool create);
  [[nodiscard]] Header readHeader() const;
  void upgrade() const;
  [[noreturn]] void refuse(const std::string& problem) const;

  const std::string path_;
  const std::string origin_;
  int descriptor_ = -1;
  Contents* contents_ = nullptr;
  /// A mapping would keep the lock alive in forked children, so it has a descriptor of its own.
  std::atomic<int> lock_{-1};
};

}  // namespace vrampool::group
