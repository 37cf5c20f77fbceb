tf_add_test(core_util_test SOURCES mapped_file_test.cpp util_test.cpp LIBRARIES tf_util tf_core_fixtures)
