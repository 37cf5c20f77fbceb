tf_add_test(core_device_test SOURCES device_test.cpp memory_test.cpp sampler_test.cpp LIBRARIES tf_device tf_core_fixtures)
