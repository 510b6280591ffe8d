// The table of options: how each is named, read and shown.
#pragma once

#include <array>
#include <string>

#include "config/settings.h"
#include "config/value.h"

namespace vrampool::config {

struct Option {
  const char* name;
  const char* flag;
  const char* variable;
  void (*read)(const Value& value, Settings& settings);
  /// A text that read() takes back. Different values give different texts.
  std::string (*show)(const Settings& settings);
};

using Options = std::array<Option, 24>;
const Options& options();

void readBucketsPerAlloc(const Value& value, Settings& settings);

}  // namespace vrampool::config
