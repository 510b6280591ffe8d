# The stand-in CUDA driver. The target `standin` builds all of it.
file(GLOB standin_sources CONFIGURE_DEPENDS src/*.cc)
add_library(standin_objects OBJECT ${standin_sources})
target_include_directories(standin_objects PUBLIC ${PROJECT_SOURCE_DIR}/native
                                                  ${PROJECT_SOURCE_DIR}/test)
# One translation unit parses the headers once.
set_target_properties(standin_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

function(add_standin target folder exports)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE standin_objects Threads::Threads)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LINK_DEPENDS ${script}
                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()
add_standin(standin_full standin exports.map)
add_standin(standin_minimal standin-minimal exports-minimal.map)
add_custom_target(standin DEPENDS standin_full standin_minimal)

# A program that links this has the stand-in as its driver, even where LD_LIBRARY_PATH has a real one.
add_library(standin_client INTERFACE)
target_include_directories(standin_client INTERFACE ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(standin_client INTERFACE standin_full)
target_link_options(standin_client INTERFACE LINKER:--disable-new-dtags)
target_compile_definitions(
  standin_client INTERFACE STANDIN_LINKED STANDIN_MINIMAL_LIBRARY="$<TARGET_FILE:standin_minimal>")
add_dependencies(standin_client standin_minimal)

if(CMAKE_JS_VERSION)
  add_library(standin_addon MODULE addon.cc)
  target_include_directories(standin_addon SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_include_directories(standin_addon PRIVATE ${PROJECT_SOURCE_DIR}/test)
  target_compile_definitions(standin_addon PRIVATE NAPI_CPP_EXCEPTIONS
                                                   NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_compile_options(standin_addon PRIVATE -O0)
  target_link_libraries(standin_addon PRIVATE standin_full)
  target_link_options(standin_addon PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(
    standin_addon PROPERTIES OUTPUT_NAME control PREFIX "" SUFFIX .node
                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
  add_dependencies(standin standin_addon)
endif()
