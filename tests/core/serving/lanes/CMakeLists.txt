tf_add_test(core_lanes_test
  SOURCES batcher_test.cpp memory_test.cpp passes_test.cpp random_traffic_test.cpp scheduler_test.cpp steering_test.cpp
    turns_test.cpp
  LIBRARIES tf_serving tf_core_fixtures)
# memory_test.cpp stands in for operator new.
target_link_options(core_lanes_test PRIVATE LINKER:--wrap=_Znwm)
