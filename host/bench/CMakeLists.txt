add_library(tf_bench_client STATIC
  cold.cpp
  counters.cpp
  decode.cpp
  endpoint.cpp
  next_turn.cpp
  rates.cpp
  stream.cpp
  table.cpp
  workload.cpp)
target_link_libraries(tf_bench_client PUBLIC tf_abi tf_json PRIVATE fmt::fmt-header-only Threads::Threads)

add_executable(tf-bench main.cpp options.cpp)
target_link_libraries(tf-bench PRIVATE tf_bench_client CLI11::CLI11)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS TF_VERSION="${PROJECT_VERSION}")
