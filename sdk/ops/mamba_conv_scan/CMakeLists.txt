if(TF_CUDA)
  target_sources(tf_sdk PRIVATE cuda.cu)
endif()
