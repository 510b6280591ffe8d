// From events to the rows of a trace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pool/observers.h"

namespace vrampool::trace {

constexpr std::string_view kHeader = "op,id,bytes,stream,tag\n";

/// Gives each allocation an id that is never used again.
class RowFormatter {
 public:
  void nameTag(TagId tag, std::string_view name);
  /// The text lasts until the next call.
  std::string_view format(const TraceEvent* events, std::size_t count);

 private:
  char* writeRow(char* out, const TraceEvent& event);
  char* writeOtherRow(char* out, const TraceEvent& event) const;

  std::vector<char> text_;
  std::vector<std::string> tagFields_;  ///< By TagId, quoted.
  std::size_t longestTagField_ = 0;
  std::vector<std::uint64_t> idOfIndex_;
  std::uint64_t lastId_ = 0;
};

}  // namespace vrampool::trace
