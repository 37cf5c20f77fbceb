tf_add_test(core_kernels_test SOURCES limits_test.cpp LIBRARIES tf_kernels)
