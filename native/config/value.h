// The text given for one setting, and the ways to read it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/size.h"

namespace vrampool::config {

/// Each reader throws Error(Config), naming the origin and the text.
struct Value {
  std::string origin;  ///< "the limit option", "--limit" or "VRAMPOOL_LIMIT".
  std::string text;
  /// Typed in a shell, where 256 more likely means 256 MiB than 256 bytes.
  bool typed = true;

  [[noreturn]] void refuse(const std::string& reason) const;
  void requireShort() const;

  /// In any letter case.
  [[nodiscard]] bool is(const char* word) const;
  [[nodiscard]] bool isOn() const;
  [[nodiscard]] bool isOff() const;

  [[nodiscard]] bool boolean() const;
  /// The position of the text among `names`.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& names) const;
  [[nodiscard]] std::uint64_t wholeNumber(std::uint64_t least, std::uint64_t most) const;
  [[nodiscard]] std::uint64_t milliseconds() const;
  [[nodiscard]] Size size() const;
  [[nodiscard]] SizeOrShare sizeOrShare() const;
};

/// "90%".
std::string formatShare(double share);

}  // namespace vrampool::config
