cmake_minimum_required(VERSION 3.25)
project(radio LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(radio SOURCES
  backbone.cpp job.cpp labels.cpp model.cpp omni.cpp plugin.cpp pruning.cpp sizes.cpp standalone.cpp
  cpu/cases.cpp cpu/encoder.cpp cpu/target.cpp cpu/workspace.cpp
  ops/attention/cpu.cpp ops/glue/cpu.cpp ops/layer_norm/cpu.cpp ops/position/cpu.cpp ops/resize/cpu.cpp)
target_link_libraries(radio PRIVATE fmt::fmt PkgConfig::hwy Threads::Threads)

if(TF_CUDA)
  add_subdirectory(cuda)
endif()
