#include "trace/row_formatter.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace vrampool::trace {
namespace {

constexpr std::size_t kMaxDigits = 20;
constexpr std::size_t kMaxUntaggedRow = 64;
constexpr std::string_view kTimeComment = "# time: ";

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

inline char* putField(char* out, std::uint64_t number) {
  out = std::to_chars(out, out + kMaxDigits, number).ptr;
  *out = ',';
  return out + 1;
}

}  // namespace

void RowFormatter::nameTag(TagId tag, std::string_view name) {
  if (tag >= tagFields_.size()) tagFields_.resize(tag + 1);
  tagFields_[tag] = tagField(name);
  longestTagField_ = std::max(longestTagField_, tagFields_[tag].size());
}

std::string_view RowFormatter::format(const TraceEvent* events, std::size_t count) {
  text_.resize(std::max(text_.size(), count * (kMaxUntaggedRow + longestTagField_)));
  char* out = text_.data();
  for (std::size_t i = 0; i < count; i++) out = writeRow(out, events[i]);
  return {text_.data(), static_cast<std::size_t>(out - text_.data())};
}

char* RowFormatter::writeOtherRow(char* out, const TraceEvent& event) const {
  constexpr std::array kNames{"for,",   "admit,", "lease,",  "resident,", "load,", "end,",
                              "sleep,", "wake,",  "unload,", "pin,",      "limit,"};
  out = put(out, kNames.at(static_cast<int>(event.op) - static_cast<int>(TraceOp::For)));
  out = event.index != kNoBudget ? putField(out, event.index) : put(out, ",");
  if (event.op == TraceOp::For || event.op == TraceOp::End) return put(out, ",,\n");
  out = put(putField(out, event.bytes), ",");
  if (event.tag < tagFields_.size()) out = put(out, tagFields_[event.tag]);
  return put(out, "\n");
}

char* RowFormatter::writeRow(char* out, const TraceEvent& event) {
  if (event.op == TraceOp::Time) {
    out = put(out, kTimeComment);
    return put(std::to_chars(out, out + kMaxDigits, event.bytes).ptr, "\n");
  }
  if (event.op >= TraceOp::For) return writeOtherRow(out, event);
  if (event.index >= idOfIndex_.size()) idOfIndex_.resize(std::size_t{event.index} + 1);
  std::uint64_t& id = idOfIndex_[event.index];
  if (event.op == TraceOp::Free) return put(putField(put(out, "free,"), id), ",,\n");
  if (event.op == TraceOp::Alloc) {
    id = ++lastId_;
    out = putField(put(out, "alloc,"), id);
  } else {
    out = put(out, "refused,,");
  }
  out = putField(putField(out, event.bytes), event.stream);
  if (event.tag < tagFields_.size()) out = put(out, tagFields_[event.tag]);
  return put(out, "\n");
}

}  // namespace vrampool::trace
