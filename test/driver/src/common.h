// What all parts of the stand-in share.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "driver/more_api.h"

namespace standin {

namespace cuda = vrampool::cuda;
using cuda::Result;
using Size = std::uint64_t;
using Address = std::uint64_t;

constexpr int kMaxDevices = 8;
constexpr std::uint8_t kPoison = 0xa5;

/// Thrown to make the current driver call return `code`.
struct Refusal {
  Result code;
};

inline void require(bool condition, Result code = cuda::kInvalidValue) {
  if (!condition) throw Refusal{code};
}

inline std::string hex(std::uint64_t number) {
  std::ostringstream text;
  text << "0x" << std::hex << number;
  return text.str();
}

/// Mistakes that a real driver may pass over in silence.
class MisuseLog {
 public:
  void flag(const std::string& text) {
    if (entries.size() < kMaxEntries) entries.push_back(std::string(call) + ": " + text);
  }

  const char* call = "";  ///< The call in progress.
  std::vector<std::string> entries;

 private:
  static constexpr std::size_t kMaxEntries = 100;
};

}  // namespace standin
