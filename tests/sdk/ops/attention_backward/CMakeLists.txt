add_executable(tf-attention-chain chain_formulas.cpp chain_main.cpp)
target_link_libraries(tf-attention-chain PRIVATE tf_abi)

if(TF_CUDA)
  # The same kernels under two names, which the SASS census must find.
  foreach(prefix tf_attn tf_gattn)
    add_library(${prefix}_kernels OBJECT image.cu)
    target_compile_definitions(${prefix}_kernels PRIVATE TF_ATTENTION_BACKWARD_PREFIX=${prefix})
    target_link_libraries(${prefix}_kernels PUBLIC tf_abi CUDA::cudart)
    tf_add_plugin(${prefix} FOLDER tests/plugins SOURCES image_entry.cpp $<TARGET_OBJECTS:${prefix}_kernels>)
  endforeach()
  target_sources(tf-attention-chain PRIVATE chain_kernels.cpp)
  target_link_libraries(tf-attention-chain PRIVATE tf_attn_kernels)
endif()
