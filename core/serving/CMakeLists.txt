pkg_check_modules(xxhash REQUIRED libxxhash)
# xxHash is compiled from its header, so that programs need no library for it at run time.
add_library(tf_xxhash INTERFACE)
target_include_directories(tf_xxhash SYSTEM INTERFACE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(tf_xxhash INTERFACE XXH_INLINE_ALL)

add_library(tf_serving STATIC
  request.cpp row_runs.cpp cache/block_pool.cpp cache/cache_key.cpp cache/disk_store.cpp cache/placement.cpp
  cache/prompt_cache.cpp cache/snapshot_points.cpp cache/state_file.cpp drafting/acceptance.cpp
  drafting/adaptive_drafter.cpp drafting/cost_line.cpp drafting/depths.cpp drafting/prompt_lookup.cpp lanes/batcher.cpp
  lanes/fair_queue.cpp lanes/idle_prefiller.cpp lanes/pass_costs.cpp lanes/prefiller.cpp lanes/resumer.cpp
  lanes/round.cpp lanes/row_logprobs.cpp lanes/scheduler.cpp lanes/steerer.cpp lanes/thermal_throttle.cpp)
target_link_libraries(tf_serving PUBLIC tf_loader PRIVATE tf_xxhash)
