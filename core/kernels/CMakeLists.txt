add_library(tf_kernel_records STATIC records.cpp)
target_link_libraries(tf_kernel_records PUBLIC tf_loader)

add_library(tf_kernels STATIC gate.cpp limits.cpp live.cpp records_json.cpp)
target_link_libraries(tf_kernels PUBLIC tf_kernel_records tf_device tf_json)
if(TF_CUDA)
  target_link_libraries(tf_kernels PRIVATE CUDA::cudart)
endif()
