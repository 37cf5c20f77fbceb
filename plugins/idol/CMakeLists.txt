cmake_minimum_required(VERSION 3.25)
project(idol LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(idol SOURCES
  cpu/memory.cpp cpu/target.cpp describe.cpp instance.cpp names.cpp plugin.cpp scaling.cpp vae.cpp
  ops/bias_case.cpp ops/conv/cpu.cpp ops/conv/cpu_case.cpp ops/group_norm_case.cpp ops/rows_case.cpp
  ops/softmax_case.cpp prepare/bitmap.cpp prepare/cut_out.cpp prepare/recipe.cpp)
target_link_libraries(idol PRIVATE fmt::fmt PkgConfig::hwy)

if(TF_CUDA)
  add_subdirectory(cuda)
endif()
