tf_add_test(core_cache_test SOURCES cache_test.cpp LIBRARIES tf_lanes tf_core_fixtures)
