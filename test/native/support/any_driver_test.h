// The fixture of suites that the GPU kit also runs, on a real driver.
#pragma once

#include <gtest/gtest.h>

#ifdef STANDIN_LINKED
#include "native/support/standin_test.h"
#endif

namespace vrampool::test {

#ifdef STANDIN_LINKED
using AnyDriverTest = StandinTest;
constexpr bool kOnRealDriver = false;
#else
using AnyDriverTest = testing::Test;
constexpr bool kOnRealDriver = true;
#endif

}  // namespace vrampool::test
