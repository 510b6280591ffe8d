// Reading what people type, and quoting it back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vrampool::config {

std::string_view trim(std::string_view text);

/// Also drops a pair of quotes, which `docker --env-file` and cmd.exe leave in a value.
std::string_view unquote(std::string_view text);

/// Whether `pattern`, in which `*` stands for any text, matches all of `name`.
bool matches(std::string_view pattern, std::string_view name);

/// ASCII only, whatever the locale.
std::string lowerCase(std::string_view text);

/// With control characters escaped, and cut short if it is long.
std::string printable(std::string_view text);
std::string quote(std::string_view text);

/// "a, b or c".
std::string alternatives(const std::vector<std::string>& names);

/// The most similar name, ignoring case and punctuation, or empty if none is close.
std::string nearestName(std::string_view typed, const std::vector<std::string>& names);

/// A sentence that offers the nearest name, or else all of them.
std::string suggestName(std::string_view typed, const std::vector<std::string>& names);

}  // namespace vrampool::config
