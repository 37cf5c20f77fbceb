if(TF_CUDA)
  tf_add_test(sdk_cuda_test SOURCES cuda_target_test.cpp projections_test.cpp
    LIBRARIES tf_sdk_testing tf_sdk_target_suite)
endif()
