tf_add_test(core_util_test SOURCES util_test.cpp LIBRARIES tf_util tf_core_fixtures)
