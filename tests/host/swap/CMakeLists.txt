add_library(quirky MODULE quirky_plugin.c)
target_link_libraries(quirky PRIVATE tf_abi ${CMAKE_DL_LIBS})
set_target_properties(quirky PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/quirky)

if(TF_CUDA)
  add_library(illegal_address MODULE illegal_address.cu)
  set_target_properties(illegal_address PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(quirky illegal_address)
endif()
