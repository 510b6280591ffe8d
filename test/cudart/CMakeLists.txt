# The part of the stand-in CUDA libraries that is written by hand. libraries.js adds the rest.
add_library(standin_runtime SHARED cudnn.cc devices.cc kernels.cc memory.cc streams.cc)
target_include_directories(standin_runtime PRIVATE ${PROJECT_SOURCE_DIR}/native
                                                   ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(standin_runtime PRIVATE standin_full)
target_link_options(standin_runtime PRIVATE LINKER:-z,nodelete)
set_target_properties(standin_runtime PROPERTIES UNITY_BUILD ON LIBRARY_OUTPUT_DIRECTORY
                                                                ${PROJECT_BINARY_DIR}/standin)
add_dependencies(standin standin_runtime)
