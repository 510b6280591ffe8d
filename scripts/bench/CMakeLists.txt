# Needs neither CUDA's headers nor the peers, which peers/setup.sh builds as plug-ins.
file(GLOB bench_sources CONFIGURE_DEPENDS native/*.cc)
add_executable(vrampool_bench ${bench_sources})
target_include_directories(vrampool_bench PRIVATE .)
target_link_libraries(vrampool_bench PRIVATE vrampool_native)
set_target_properties(vrampool_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_library(vrampool_bench_standin SHARED standin/idle_calls.cc standin/memory_calls.cc)
target_include_directories(vrampool_bench_standin PRIVATE .)
target_link_libraries(vrampool_bench_standin PRIVATE Threads::Threads)
set_target_properties(
  vrampool_bench_standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench/standin)
