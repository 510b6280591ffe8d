#include "config/settings.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "config/alloc_conf.h"
#include "config/options.h"
#include "config/text.h"
#include "config/variables.h"

namespace vrampool {
namespace {

using config::kVariablePrefix;
using config::Option;
using config::Value;

const std::string* find(const Pairs& pairs, std::string_view name) {
  const auto found = std::find_if(pairs.rbegin(), pairs.rend(),
                                  [&](const auto& pair) { return pair.first == name; });
  return found == pairs.rend() ? nullptr : &found->second;
}

std::string variable(const SettingsInput& input, std::string_view name) {
  const std::string* text = find(input.environment, name);
  if (text == nullptr) return "";
  config::refuseComment(name, *text);
  return std::string(config::unquote(*text));
}

std::vector<std::string> namesOf(std::string Option::*kind) {
  std::vector<std::string> names;
  for (const Option& option : config::options()) names.emplace_back(option.*kind);
  return names;
}

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void refuseUnknownOptions(const SettingsInput& input) {
  const auto known = namesOf(&Option::name);
  for (const auto& [name, text] : input.options) {
    if (contains(known, name)) continue;
    throw Error(ErrorCode::Config,
                config::quote(name) + " is not an option. " +
                    config::suggestName(name, input.flags ? namesOf(&Option::flag) : known));
  }
}

void warnOfUnknownVariables(const SettingsInput& input, const WarningSink& warn) {
  auto known = namesOf(&Option::variable);
  known.emplace_back(config::kAllocConfVariable);
  // The shared prefix would make every name look close.
  std::vector<std::string> endings;
  endings.reserve(known.size());
  for (const std::string& name : known) endings.push_back(name.substr(kVariablePrefix.size()));
  const std::string prefix = config::lowerCase(kVariablePrefix);
  for (const auto& [name, text] : input.environment) {
    if (config::lowerCase(name.substr(0, prefix.size())) != prefix) continue;
    if (contains(known, name) || config::isServiceVariable(name, text)) continue;
    const std::string nearest = config::nearestName(name.substr(prefix.size()), endings);
    warn(config::printable(name) + " is not a setting and is ignored. " +
         (nearest.empty() ? "Use " + config::alternatives(known) + "."
                          : "Did you mean " + std::string(kVariablePrefix) + nearest + "?"));
  }
}

std::optional<Value> valueOf(const Option& option, const SettingsInput& input) {
  if (const std::string* text = find(input.options, option.name)) {
    if (input.flags) return Value{option.flag, *text};
    return Value{"the " + option.name + " option", *text, false};
  }
  std::string text = variable(input, option.variable);
  if (text.empty()) return std::nullopt;
  return Value{option.variable, std::move(text)};
}

}  // namespace

Settings parseSettings(const SettingsInput& input, const WarningSink& warn) {
  const WarningSink sink = warn ? warn : WarningSink([](const std::string& /*text*/) {});
  refuseUnknownOptions(input);
  warnOfUnknownVariables(input, sink);
  Settings settings;
  config::applyAllocConf(variable(input, config::kAllocConfVariable), settings, sink);
  for (const Option& option : config::options()) {
    const auto value = valueOf(option, input);
    if (!value) continue;
    value->requireShort();
    option.read(*value, settings);
    settings.origins[option.name] = value->origin;
  }
  const bool shares =
      settings.origins.count("group") != 0 || settings.backend == Backend::Simulated;
  if (input.clustered && settings.limit && !shares) {
    sink(
        "This is a cluster or PM2 worker with a limit and no group, so each worker may take the "
        "whole limit. Set VRAMPOOL_GROUP to a name for all of them to share it, or to off if "
        "each is meant to have its own.");
  }
  return settings;
}

std::map<std::string, std::string> showSettings(const Settings& settings) {
  std::map<std::string, std::string> texts;
  for (const Option& option : config::options()) texts[option.name] = option.show(settings);
  return texts;
}

const char* backendName(Backend backend) {
  if (backend == Backend::Cuda) return "cuda";
  return backend == Backend::Host ? "host" : "simulated";
}

const char* layoutName(Layout layout) {
  if (layout == Layout::Auto) return "auto";
  return layout == Layout::Pages ? "pages" : "segments";
}

}  // namespace vrampool
