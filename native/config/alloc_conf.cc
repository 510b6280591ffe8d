#include "config/alloc_conf.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "config/options.h"
#include "config/quantity.h"
#include "config/text.h"
#include "config/value.h"

namespace vrampool::config {
namespace {

constexpr const char* kExample = "max_split_size_mb:256,expandable_segments:True";

void readMaxSplitSize(const Value& value, Settings& settings) {
  const auto quantity = Quantity::parse(value.text);
  if (!quantity || quantity->value() == 0) {
    value.refuse("Use a number of MiB above 0, such as 256, or leave the key out.");
  }
  const Size bytes =
      quantity->unit.empty() ? quantity->times(kMiB).value_or(kMaxLimit) : value.size();
  settings.maxSplitSize = std::clamp<Size>(bytes, 1, kMaxLimit);
}

void readExpandableSegments(const Value& value, Settings& settings) {
  // PyTorch falls back where virtual memory is missing, which is what auto does.
  settings.layout = value.boolean() ? Layout::Auto : Layout::Segments;
}

void readMemoryFraction(const Value& value, Settings& settings) {
  const auto quantity = Quantity::parse(value.text);
  double share = 0;
  if (quantity && quantity->unit.empty()) share = quantity->value();
  if (quantity && quantity->unit == "%") share = quantity->value() / 100;
  if (share <= 0 || share > 1) value.refuse("Use a number above 0 and at most 1, such as 0.9.");
  settings.limit = SizeOrShare{0, share};
}

void readBuckets(const Value& value, Settings& settings) {
  settings.bucketsPerAlloc = readBucketsPerAlloc(value);
}

struct Key {
  const char* name;
  const char* option = nullptr;  ///< Null for a key that has no effect here.
  void (*read)(const Value&, Settings&) = nullptr;
};

// PyTorch lists its keys in c10/core/AllocatorConfig.cpp and c10/cuda/CUDAAllocatorConfig.cpp.
constexpr std::array kKeys{
    Key{"max_split_size_mb", "maxSplitSize", readMaxSplitSize},
    Key{"expandable_segments", "layout", readExpandableSegments},
    Key{"per_process_memory_fraction", "limit", readMemoryFraction},
    Key{"buckets_per_alloc", "bucketsPerAlloc", readBuckets},
    Key{"backend"},
    Key{"expandable_segments_reserve"},
    Key{"expandable_segments_reserve_by_class"},
    Key{"garbage_collection_threshold"},
    Key{"graph_capture_record_stream_reuse"},
    Key{"large_segment_size_mb"},
    Key{"max_non_split_rounding_mb"},
    Key{"pinned_free_catch_all"},
    Key{"pinned_max_cached_size_mb"},
    Key{"pinned_max_round_threshold_mb"},
    Key{"pinned_num_register_threads"},
    Key{"pinned_reserve_segment_size_mb"},
    Key{"pinned_use_background_threads"},
    Key{"pinned_use_cuda_host_register"},
    Key{"pinned_use_hip_host_register"},
    Key{"release_lock_on_cudamalloc"},
    Key{"release_lock_on_hipmalloc"},
    Key{"roundup_power2_divisions"},
    Key{"throw_on_cudamalloc_oom"},
};

[[noreturn]] void refuseForm(const Value& conf, const std::string& problem) {
  conf.refuse(problem + " Write key:value pairs with commas between them, such as " + kExample +
              ".");
}

// A list in brackets, as in roundup_power2_divisions:[256:1,>:8], stays inside its item.
std::vector<std::string_view> splitItems(const Value& conf) {
  const std::string_view text = conf.text;
  std::vector<std::string_view> items;
  std::size_t start = 0;
  bool inList = false;
  for (std::size_t i = 0; i < text.size(); i++) {
    if (text[i] == '[' || text[i] == ']') inList = text[i] == '[';
    if (inList || (text[i] != ',' && text[i] != ';')) continue;
    items.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  if (inList) refuseForm(conf, "A [ has no ].");
  items.push_back(text.substr(start));
  return items;
}

const Key& findKey(const Value& conf, std::string_view name, std::string_view value) {
  const std::string lower = lowerCase(name);
  std::vector<std::string> names;
  for (const Key& key : kKeys) {
    if (lower == key.name) return key;
    names.emplace_back(key.name);
  }
  const std::string problem = quote(name) + " is not a known key.";
  const std::string nearest = nearestName(name, names);
  if (nearest.empty()) refuseForm(conf, problem);
  conf.refuse(problem + " Did you mean " + nearest + (value.empty() ? "" : ":") + printable(value) +
              "?");
}

void applyItem(const Value& conf, std::string_view item, Settings& settings,
               const WarningSink& warn) {
  const std::size_t separator = std::min(item.find_first_of(":="), item.size());
  const std::string_view text = unquote(item.substr(std::min(separator + 1, item.size())));
  const Key& key = findKey(conf, trim(item.substr(0, separator)), text);
  if (text.empty()) refuseForm(conf, std::string(key.name) + " has no value.");
  const bool isList = text.front() == '[' && text.find(']') == text.size() - 1;
  if (!isList && text.find_first_of(":=") != std::string_view::npos) {
    refuseForm(conf, quote(item) + " holds more than one pair.");
  }
  const std::string origin = std::string(key.name) + " in " + kAllocConfVariable;
  if (key.read == nullptr) {
    warn(origin + " is a PyTorch setting that has no effect here.");
    return;
  }
  key.read(Value{origin, std::string(text)}, settings);
  settings.origins[key.option] = origin;
}

}  // namespace

void applyAllocConf(const std::string& text, Settings& settings, const WarningSink& warn) {
  const Value conf{kAllocConfVariable, text};
  conf.requireShort();
  for (const std::string_view item : splitItems(conf)) {
    if (!unquote(item).empty()) applyItem(conf, unquote(item), settings, warn);
  }
}

}  // namespace vrampool::config
