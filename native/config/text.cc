#include "config/text.h"

#include <algorithm>

namespace vrampool::config {
namespace {

constexpr std::size_t kMaxShownBytes = 200;
constexpr double kMinSimilarity = 0.55;

std::string lettersOf(std::string_view name) {
  std::string letters = lowerCase(name.substr(0, kMaxShownBytes));
  const auto isJoiner = [](char c) { return c == '_' || c == '-'; };
  letters.erase(std::remove_if(letters.begin(), letters.end(), isJoiner), letters.end());
  return letters;
}

// The share of both texts that their longest common subsequence covers. Unlike edit distance, it
// forgives a missing word, as in max_memory_fraction.
double similarity(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  for (const char letter : a) {
    std::size_t diagonal = 0;
    for (std::size_t i = 0; i < b.size(); i++) {
      const std::size_t above = row[i + 1];
      row[i + 1] = letter == b[i] ? diagonal + 1 : std::max(above, row[i]);
      diagonal = above;
    }
  }
  return 2 * static_cast<double>(row.back()) / static_cast<double>(a.size() + b.size());
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view unquote(std::string_view text) {
  text = trim(text);
  const bool inQuotes =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return inQuotes ? trim(text.substr(1, text.size() - 2)) : text;
}

bool matches(std::string_view pattern, std::string_view name) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (name.substr(0, star) != pattern.substr(0, star)) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return name.size() >= pattern.size() && name.substr(name.size() - pattern.size()) == pattern;
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool insideCharacter = (byte & 0xc0U) == 0x80U && shown.size() < kMaxShownBytes + 3;
    if (shown.size() >= kMaxShownBytes && !insideCharacter) return shown + "...";
    if (byte < 0x20U || byte == 0x7fU) {
      shown += {'\\', 'x', kHex[byte >> 4U], kHex[byte & 0xfU]};
    } else {
      shown += c;
    }
  }
  return shown;
}

std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

std::string alternatives(const std::vector<std::string>& names) {
  std::string list;
  for (std::size_t i = 0; i < names.size(); i++) {
    if (i > 0) list += i + 1 == names.size() ? " or " : ", ";
    list += names[i];
  }
  return list;
}

std::string nearestName(std::string_view typed, const std::vector<std::string>& names) {
  const std::string letters = lettersOf(typed);
  std::string nearest;
  double best = kMinSimilarity;
  for (const std::string& name : names) {
    const double score = similarity(letters, lettersOf(name));
    if (score > best) {
      best = score;
      nearest = name;
    }
  }
  return nearest;
}

std::string suggestName(std::string_view typed, const std::vector<std::string>& names) {
  const std::string nearest = nearestName(typed, names);
  return nearest.empty() ? "Use " + alternatives(names) + "." : "Did you mean " + nearest + "?";
}

}  // namespace vrampool::config
