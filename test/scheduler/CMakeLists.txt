# Whoever links this supplies the scheduler.
file(GLOB world_sources CONFIGURE_DEPENDS *.cc)
list(FILTER world_sources EXCLUDE REGEX "/main\\.cc$")
add_library(scheduler_world STATIC ${world_sources})
target_include_directories(scheduler_world PUBLIC ${PROJECT_SOURCE_DIR}/native
                                                  ${PROJECT_SOURCE_DIR}/test)
set_target_properties(scheduler_world PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(GLOB scheduler_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/scheduler/*.cc)
add_executable(scheduler_proof EXCLUDE_FROM_ALL main.cc ${scheduler_sources})
target_link_libraries(scheduler_proof PRIVATE scheduler_world)
