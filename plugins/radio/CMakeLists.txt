tf_add_plugin(radio SOURCES plugin.cpp)
target_link_libraries(radio PRIVATE fmt::fmt PkgConfig::hwy Threads::Threads)

if(TF_CUDA AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
  target_compile_definitions(radio PRIVATE TF_RADIO_CUDA)
endif()
