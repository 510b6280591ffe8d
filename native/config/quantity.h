// A decimal number and its unit, read exactly and whatever the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace vrampool::config {

struct Quantity {
  std::string whole;     ///< The digits before the point.
  std::string fraction;  ///< The digits after it, without trailing zeros.
  std::string unit;      ///< In lower case. Empty for a bare number.

  /// Reads "256", "1.5 GB", ".5%" or "8e+09". None unless the text starts with such a number.
  static std::optional<Quantity> parse(std::string_view text);

  /// Rounded down. None if it does not fit. `factor` is at most 2^60.
  [[nodiscard]] std::optional<std::uint64_t> times(std::uint64_t factor) const;
  [[nodiscard]] double value() const;
};

}  // namespace vrampool::config
