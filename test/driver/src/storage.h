// The bytes of one physical allocation. A chunk that holds one value throughout takes no RAM, so
// untouched memory is poisoned for free and a large fill is quick.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "driver/src/common.h"

namespace standin {

class Storage {
 public:
  explicit Storage(Size bytes) : bytes_(bytes) {}

  void read(Size offset, std::uint8_t* to, Size bytes) {
    forEachChunk(offset, bytes, [&](Chunk& chunk, Size within, Size done, Size length) {
      if (chunk.data.empty()) {
        std::memset(to + done, chunk.value, length);
      } else {
        std::memcpy(to + done, chunk.data.data() + within, length);
      }
    });
  }

  void write(Size offset, const std::uint8_t* from, Size bytes) {
    forEachChunk(offset, bytes, [&](Chunk& chunk, Size within, Size done, Size length) {
      if (std::memcmp(from + done, from + done + 1, length - 1) == 0) {
        fillChunk(chunk, within, from[done], length);
      } else {
        std::memcpy(spell(chunk) + within, from + done, length);
      }
    });
  }

  void fill(Size offset, std::uint8_t value, Size bytes) {
    if (bytes == bytes_) {
      chunks_.clear();
      value_ = value;
      return;
    }
    forEachChunk(offset, bytes, [&](Chunk& chunk, Size within, Size /*done*/, Size length) {
      fillChunk(chunk, within, value, length);
    });
  }

  static constexpr Size kChunkBytes = 32768;

 private:
  struct Chunk {
    std::vector<std::uint8_t> data;  ///< Empty while every byte is `value`.
    std::uint8_t value = 0;
  };

  static std::uint8_t* spell(Chunk& chunk) {
    if (chunk.data.empty()) chunk.data.assign(kChunkBytes, chunk.value);
    return chunk.data.data();
  }

  static void fillChunk(Chunk& chunk, Size within, std::uint8_t value, Size length) {
    if (length == kChunkBytes) {
      if (!chunk.data.empty()) chunk = Chunk();
      chunk.value = value;
    } else if (!chunk.data.empty() || chunk.value != value) {
      std::memset(spell(chunk) + within, value, length);
    }
  }

  template <class Visit>
  void forEachChunk(Size offset, Size bytes, Visit visit) {
    if (chunks_.empty()) chunks_.resize((bytes_ + kChunkBytes - 1) / kChunkBytes, {{}, value_});
    for (Size done = 0; done < bytes;) {
      const Size within = (offset + done) % kChunkBytes;
      const Size length = std::min(kChunkBytes - within, bytes - done);
      visit(chunks_[(offset + done) / kChunkBytes], within, done, length);
      done += length;
    }
  }

  Size bytes_;
  std::vector<Chunk> chunks_;  ///< Empty while every byte is `value_`.
  std::uint8_t value_ = kPoison;
};

}  // namespace standin
