// The table of options: how each is named, read and shown.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "config/value.h"

namespace vrampool::config {

constexpr std::string_view kVariablePrefix = "VRAMPOOL_";

struct Option {
  std::string name;
  std::string flag;
  std::string variable;
  std::function<void(const Value&, Settings&)> read;
  /// A text that read() takes back. Different values give different texts.
  std::function<std::string(const Settings&)> show;
};

const std::vector<Option>& options();

std::uint32_t readBucketsPerAlloc(const Value& value);

}  // namespace vrampool::config
