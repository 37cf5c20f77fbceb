tf_add_test(core_lanes_test
  SOURCES batcher_test.cpp random_traffic_test.cpp scheduler_test.cpp steering_test.cpp
  LIBRARIES tf_serving tf_core_fixtures)
