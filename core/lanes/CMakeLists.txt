add_library(tf_generator STATIC generator.cpp)
target_link_libraries(tf_generator PUBLIC tf_device)

add_library(tf_lanes STATIC
  batcher.cpp heat_gate.cpp idle_reader.cpp request.cpp round.cpp row_runs.cpp scheduler.cpp steerer.cpp)
target_link_libraries(tf_lanes PUBLIC tf_cache tf_generator Threads::Threads)
