find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "GoogleTest is missing, so the native tests are left out")
  return()
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
add_executable(vrampool_tests ${test_sources})
target_include_directories(vrampool_tests PRIVATE ${PROJECT_SOURCE_DIR}/test)
target_compile_options(vrampool_tests PRIVATE -O0)
target_precompile_headers(vrampool_tests PRIVATE <gtest/gtest.h>)
target_link_libraries(vrampool_tests PRIVATE scheduler_world vrampool_native pool_model
                                             standin_client GTest::gtest GTest::gtest_main)

# One library that imports through the PLT, and one through the GOT.
target_sources(vrampool_tests PRIVATE ${PROJECT_SOURCE_DIR}/native/ggml/imports.cc)
foreach(kind plt no-plt)
  add_library(importer_${kind} MODULE ggml/importer.c)
  target_compile_options(importer_${kind} PRIVATE -f${kind})
  set_target_properties(importer_${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                    ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(vrampool_tests importer_${kind})
endforeach()
set_source_files_properties(ggml/imports_test.cc PROPERTIES COMPILE_DEFINITIONS
                            IMPORTERS="$<TARGET_FILE_DIR:importer_plt>/libimporter_")
