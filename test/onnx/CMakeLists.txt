# It has the real library's name, which is how the addon finds it.
if(CMAKE_JS_VERSION)
  add_library(onnx_mock MODULE mock.cc)
  target_include_directories(onnx_mock SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_include_directories(onnx_mock PRIVATE ${PROJECT_SOURCE_DIR}/native
                                               ${PROJECT_SOURCE_DIR}/test)
  target_compile_definitions(onnx_mock PRIVATE NAPI_CPP_EXCEPTIONS)
  target_compile_options(onnx_mock PRIVATE -O0)
  target_link_options(onnx_mock PRIVATE LINKER:-soname,libonnxruntime.so.1)
  set_target_properties(onnx_mock PROPERTIES PREFIX "" SUFFIX .node LIBRARY_OUTPUT_DIRECTORY
                                                                    ${PROJECT_BINARY_DIR}/fixtures)
endif()
