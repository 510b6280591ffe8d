// A fixture for tests on the stand-in driver.
#pragma once

#include <gtest/gtest.h>

#include "driver/standin.h"

namespace vrampool::test {

/// Requires an empty misuse log, and no leaks unless a sticky fault has made freeing impossible.
inline void expectCleanDriver() {
  EXPECT_EQ(standin::takeMisuse(), std::vector<std::string>{});
  if (standin::counts().faults == 0) {
    EXPECT_EQ(standin::leaks(), "");
  }
}

/// Starts with a fresh driver, and requires a clean one once the subclass's members are gone.
/// A test that expects misuse takes it with standin::takeMisuse(); one that expects leaks ends with
/// standin::reset().
class StandinTest : public testing::Test {
 public:
  StandinTest() { standin::reset(); }
  StandinTest(const StandinTest&) = delete;
  StandinTest& operator=(const StandinTest&) = delete;
  ~StandinTest() override {
    expectCleanDriver();
    standin::reset();
  }
};

template <class Parameter>
class StandinTestWithParam : public StandinTest, public testing::WithParamInterface<Parameter> {};

}  // namespace vrampool::test
