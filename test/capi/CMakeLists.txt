set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures)
set(CMAKE_C_STANDARD 11)
include_directories(${PROJECT_SOURCE_DIR}/native/include)

add_executable(capi_standalone standalone.c)
target_link_libraries(capi_standalone PRIVATE vrampool_shared)

if(CMAKE_JS_VERSION)
  include_directories(SYSTEM ${CMAKE_JS_INC})

  # An addon that uses the C ABI links nothing of vrampool's.
  add_library(capi_example MODULE example.c)

  add_library(torch_caller MODULE torch_caller.cc)
  target_compile_definitions(torch_caller PRIVATE NAPI_CPP_EXCEPTIONS)
  target_compile_options(torch_caller PRIVATE -O0)
  target_link_libraries(torch_caller PRIVATE vrampool_shared)

  set_target_properties(capi_example torch_caller PROPERTIES PREFIX "" SUFFIX .node)
endif()
