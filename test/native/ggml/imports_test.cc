#include "ggml/imports.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"

namespace vrampool::ggml {
namespace {

int hook() { return -7; }

TEST(Imports, AreReboundInEitherTable) {
  for (const char* kind : {"plt", "no-plt"}) {
    SCOPED_TRACE(kind);
    const std::string path = std::string(IMPORTERS) + kind + ".so";
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr);
    auto* const call = reinterpret_cast<int (*)()>(dlsym(library, "parentProcess"));
    EXPECT_EQ(call(), getppid());
    rebind(path, "getppid", reinterpret_cast<void*>(hook));
    EXPECT_EQ(call(), -7);
    EXPECT_THROW(rebind(path, "getuid", reinterpret_cast<void*>(hook)), Error);
    dlclose(library);
  }
}

}  // namespace
}  // namespace vrampool::ggml
