// The one file in which a pool keeps the saved pages that are not in pinned memory.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/types.h"

namespace vrampool {

/// Thread-safe. The file is unlinked, and is open only while it has an extent. Methods that can
/// fail give the error's number, or 0.
class SwapFile {
 public:
  /// Its key is its size, and its value its offset. It is a node so that giving it back cannot
  /// fail.
  using Extent = std::multimap<Size, Size>::node_type;

  explicit SwapFile(std::string folder) : folder_(std::move(folder)) {}
  SwapFile(const SwapFile&) = delete;
  SwapFile& operator=(const SwapFile&) = delete;

  [[nodiscard]] const std::string& folder() const { return folder_; }

  /// Allocates the extent's blocks at once, so that a later write cannot find the disk full.
  int take(Size bytes, Extent& extent);
  void giveBack(Extent extent) noexcept;
  /// These need an extent, which for a read or a write covers the bytes.
  [[nodiscard]] bool hasRoomFor(Size bytes) const;
  int read(Size offset, std::uint8_t* data, Size bytes) const;
  int write(Size offset, const std::uint8_t* data, Size bytes) const;

 private:
  const std::string folder_;
  /// Guards the members below. `file_` changes only while no extent is taken, so whoever has one
  /// reads it without the mutex.
  std::mutex mutex_;
  int file_ = -1;
  Size end_ = 0;
  std::size_t taken_ = 0;
  std::multimap<Size, Size> free_;
};

}  // namespace vrampool
