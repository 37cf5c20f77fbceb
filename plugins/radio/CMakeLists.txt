cmake_minimum_required(VERSION 3.25)
project(radio LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(radio SOURCES plugin.cpp)
target_link_libraries(radio PRIVATE fmt::fmt PkgConfig::hwy Threads::Threads)

if(TF_CUDA AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
  target_compile_definitions(radio PRIVATE TF_RADIO_CUDA)
endif()
