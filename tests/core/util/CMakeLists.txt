tf_add_test(core_util_test SOURCES mapped_file_test.cpp util_test.cpp wire_test.cpp LIBRARIES tf_util Boost::headers tf_core_fixtures)
