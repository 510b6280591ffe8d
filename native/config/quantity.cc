#include "config/quantity.h"

#include <algorithm>
#include <cstddef>

#include "config/text.h"

namespace vrampool::config {
namespace {

bool take(std::string_view& text, char c) {
  if (text.empty() || text.front() != c) return false;
  text.remove_prefix(1);
  return true;
}

std::string takeDigits(std::string_view& text) {
  std::string digits(text.substr(0, text.find_first_not_of("0123456789")));
  text.remove_prefix(digits.size());
  return digits;
}

// Helm and other YAML tools write large numbers as 8e+09.
int takeExponent(std::string_view& text) {
  std::string_view rest = text;
  if (!take(rest, 'e') && !take(rest, 'E')) return 0;
  const bool negative = !take(rest, '+') && take(rest, '-');
  const std::string digits = takeDigits(rest);
  if (digits.empty() || digits.size() > 3) return 0;
  text = rest;
  return negative ? -std::stoi(digits) : std::stoi(digits);
}

}  // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  text = trim(text);
  std::string digits = takeDigits(text);
  std::size_t point = digits.size();
  if (take(text, '.')) digits += takeDigits(text);
  if (digits.empty()) return std::nullopt;
  const int exponent = takeExponent(text);
  if (exponent < 0) {
    digits.insert(0, -exponent, '0');
  } else {
    digits.append(exponent, '0');
    point += exponent;
  }
  Quantity quantity{digits.substr(0, point), digits.substr(point), lowerCase(trim(text))};
  quantity.fraction.erase(quantity.fraction.find_last_not_of('0') + 1);
  return quantity;
}

std::optional<std::uint64_t> Quantity::times(std::uint64_t factor) const {
  std::uint64_t part = 0;
  std::for_each(fraction.rbegin(), fraction.rend(),
                [&](char digit) { part = (part + (digit - '0') * factor) / 10; });
  std::uint64_t total = 0;
  for (const char digit : whole) {
    if (__builtin_mul_overflow(total, 10, &total) ||
        __builtin_add_overflow(total, (digit - '0') * factor, &total)) {
      return std::nullopt;
    }
  }
  if (__builtin_add_overflow(total, part, &total)) return std::nullopt;
  return total;
}

double Quantity::value() const {
  double part = 0;
  std::for_each(fraction.rbegin(), fraction.rend(),
                [&](char digit) { part = (part + (digit - '0')) / 10; });
  double total = 0;
  for (const char digit : whole) total = total * 10 + (digit - '0');
  return total + part;
}

}  // namespace vrampool::config
