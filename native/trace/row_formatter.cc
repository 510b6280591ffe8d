#include "trace/row_formatter.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace vrampool::trace {
namespace {

constexpr std::size_t kMaxDigits = 20;
constexpr std::size_t kMaxUntaggedRow = 64;

// Spreadsheets run a cell that starts with one of these; a leading ' makes it text.
bool needsGuard(std::string_view name) {
  const std::size_t first = name.find_first_not_of(' ');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r\n'").find(name[first]) != std::string_view::npos;
}

std::string tagField(std::string_view name) {
  if (name.empty()) return {};
  std::string field = needsGuard(name) ? "\"'" : "\"";
  for (const char c : name) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

inline char* put(char* out, std::string_view text) {
  std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

// Eight digits, the first in the lowest byte. Each step halves all the lanes with one multiply.
inline std::uint64_t eightDigits(std::uint32_t number) {
  const std::uint64_t fours = number / 10000 | std::uint64_t{number % 10000} << 32U;
  const std::uint64_t hundreds = (fours * 10486 >> 20U) & 0x0000007f0000007fU;
  const std::uint64_t twos = hundreds | (fours - hundreds * 100) << 16U;
  const std::uint64_t tens = (twos * 103 >> 10U) & 0x000f000f000f000fU;
  return tens | (twos - tens * 10) << 8U;
}

// The writer must keep up with the pool, and std::to_chars alone would take most of its time.
inline char* putField(char* out, std::uint64_t number) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  if (number < 10) {
    *out++ = static_cast<char>('0' + number);
  } else if (number < 100000000) {
    const std::uint64_t digits = eightDigits(static_cast<std::uint32_t>(number));
    const int leadingZeros = __builtin_ctzll(digits) / 8;
    const std::uint64_t text = (digits | 0x3030303030303030U) >> (8 * leadingZeros);
    std::memcpy(out, &text, sizeof text);
    out += 8 - leadingZeros;
  } else {
    out = std::to_chars(out, out + kMaxDigits, number).ptr;
  }
  *out = ',';
  return out + 1;
}

}  // namespace

void RowFormatter::nameTag(TagId tag, std::string_view name) {
  if (tag >= tagFields_.size()) tagFields_.resize(tag + 1);
  tagFields_[tag] = tagField(name);
  longestTagField_ = std::max(longestTagField_, tagFields_[tag].size());
}

std::string_view RowFormatter::format(const Event* events, std::size_t count) {
  text_.resize(std::max(text_.size(), count * (kMaxUntaggedRow + longestTagField_)));
  char* out = text_.data();
  for (std::size_t i = 0; i < count; i++) out = writeRow(out, events[i]);
  return {text_.data(), static_cast<std::size_t>(out - text_.data())};
}

char* RowFormatter::writeRow(char* out, const Event& event) {
  if (event.index() >= idOfIndex_.size()) idOfIndex_.resize(std::size_t{event.index()} + 1);
  std::uint64_t& id = idOfIndex_[event.index()];
  if (event.op() == Op::Free) return put(putField(put(out, "free,"), id), ",,\n");
  if (event.op() == Op::Alloc) {
    id = ++lastId_;
    out = putField(put(out, "alloc,"), id);
  } else {
    out = put(out, "refused,,");
  }
  out = putField(putField(out, event.bytes()), event.stream());
  if (event.tag() < tagFields_.size()) out = put(out, tagFields_[event.tag()]);
  return put(out, "\n");
}

}  // namespace vrampool::trace
