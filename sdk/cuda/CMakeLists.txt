target_sources(tf_sdk PRIVATE hopper.cpp)
if(NOT TF_CUDA)
  return()
endif()

target_sources(tf_sdk PRIVATE tensor_map.cpp)
if("90a" IN_LIST TF_CUDA_ARCHITECTURES)
  set_source_files_properties(hopper.cpp TARGET_DIRECTORY tf_sdk PROPERTIES COMPILE_DEFINITIONS TF_SDK_HAS_SM_90A)
endif()

# Apart from tf_sdk, so that only a plugin that links it needs cuBLASLt.
add_library(tf_sdk_blas STATIC blas.cpp)
target_link_libraries(tf_sdk_blas PUBLIC tf_sdk CUDA::cublasLt PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tf_sdk_blas PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
