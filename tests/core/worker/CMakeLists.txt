tf_add_test(core_worker_test SOURCES channel_test.cpp LIBRARIES tf_worker)
