pkg_check_modules(xxhash REQUIRED libxxhash)
# xxHash is compiled from its header, so that programs need no library for it at run time.
add_library(tf_xxhash INTERFACE)
target_include_directories(tf_xxhash SYSTEM INTERFACE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(tf_xxhash INTERFACE XXH_INLINE_ALL)

add_library(tf_cache STATIC block_pool.cpp disk_store.cpp marks.cpp placement.cpp prompt_cache.cpp state_file.cpp)
target_link_libraries(tf_cache PUBLIC tf_generator Threads::Threads PRIVATE tf_xxhash)
