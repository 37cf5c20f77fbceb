cmake_minimum_required(VERSION 3.25)
project(radio LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(radio SOURCES
  backbone.cpp job.cpp labels.cpp model.cpp omni.cpp plugin.cpp pruning.cpp sizes.cpp standalone.cpp
  cpu/encoder.cpp cpu/target.cpp cpu/workspace.cpp
  ops/attention/cpu.cpp ops/attention/cpu_case.cpp ops/glue_case.cpp ops/layer_norm_case.cpp ops/position_case.cpp
  ops/resize.cpp ops/resize_case.cpp)
target_link_libraries(radio PRIVATE fmt::fmt PkgConfig::hwy Threads::Threads)

if(TF_CUDA)
  add_subdirectory(cuda)
endif()
