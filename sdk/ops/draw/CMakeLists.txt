target_sources(tf_sdk PRIVATE cpu.cpp)
if(TF_CUDA)
  target_sources(tf_sdk PRIVATE cuda_steer.cpp steer.cu)
endif()
