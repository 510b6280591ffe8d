// A folder for the traces that a test records.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <thread>

namespace vrampool::trace {

class TraceFolder {
 public:
  TraceFolder() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  TraceFolder(const TraceFolder&) = delete;
  TraceFolder& operator=(const TraceFolder&) = delete;
  ~TraceFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string file(const std::string& name = "trace.csv") const {
    return path_ + "/" + name;
  }

  [[nodiscard]] std::string read(const std::string& name = "trace.csv") const {
    std::ostringstream text;
    text << std::ifstream(file(name)).rdbuf();
    return text.str();
  }

 private:
  std::string path_ = testing::TempDir() + "vrampool-XXXXXX";
};

/// Waits for another thread's work, however loaded the machine is.
inline bool eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 12000 && !condition(); i++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return condition();
}

}  // namespace vrampool::trace
