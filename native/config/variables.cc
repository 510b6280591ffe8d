#include "config/variables.h"

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>

#include "config/text.h"
#include "config/value.h"

namespace vrampool::config {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

bool matches(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

std::size_t commentIn(const Value& value) {
  const std::string& text = value.text;
  const bool listsNames = matches(value.origin, {"*_LIMITS", "*_PRIORITIES", "*_MODELS"});
  const bool isList = listsNames || matches(value.origin, {"*_ALLOC_CONF"});
  // Files, tags and models may have a # in their names, as in run#1.csv, and anything in quotes.
  const bool hasNames = listsNames || matches(value.origin, {"*_TRACE", "*_DIR", "*_GROUP"});
  const bool quoted = hasNames && text.find_first_of("\"'") == 0;
  const std::size_t closing = quoted ? text.find(text[0], 1) : kNone;
  const std::size_t start = closing == kNone ? 0 : closing + 1;
  const auto isBlank = [&](std::size_t i) { return text[i] == ' ' || text[i] == '\t'; };
  for (std::size_t i = start; i < text.size(); i++) {
    const bool afterBlank = i > 0 && isBlank(i - 1);
    if (text[i] == '#') {
      if (!hasNames || i == start || afterBlank || isBlank(i + 1)) return i;
      if (Value{value.origin, text.substr(0, i)}.isOff()) return i;
    }
    if (afterBlank && (text.compare(i, 2, "//") == 0 || (text[i] == ';' && !isList))) return i;
  }
  return kNone;
}

}  // namespace

void refuseComment(std::string_view variable, std::string_view text) {
  const Value value{std::string(variable), std::string(trim(text))};
  const std::size_t comment = commentIn(value);
  if (comment == kNone) return;
  value.refuse("The comment " + quote(value.text.substr(comment)) +
               " became part of the value, as it does with docker --env-file and systemd. Move it "
               "to a line of its own.");
}

bool isServiceVariable(const std::string& name, std::string_view text) {
  if (matches(name, {"*_PORT"}) && text.find("://") != kNone) return true;
  return matches(name, {"*_SERVICE_HOST", "*_SERVICE_PORT", "*_SERVICE_PORT_*",
                        "*_PORT_[0-9]*_TCP*", "*_PORT_[0-9]*_UDP*", "*_PORT_[0-9]*_SCTP*"});
}

}  // namespace vrampool::config
