# libvrampool.so: the pool for processes without Node.
vrampool_sources(shared shared_sources)
add_library(vrampool_shared SHARED ${shared_sources})
target_link_libraries(vrampool_shared PRIVATE vrampool_native)
target_link_options(vrampool_shared PRIVATE -Wl,-z,nodelete -Wl,--no-undefined)
set_target_properties(vrampool_shared PROPERTIES OUTPUT_NAME vrampool)
