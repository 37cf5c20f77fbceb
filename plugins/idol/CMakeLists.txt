cmake_minimum_required(VERSION 3.25)
project(idol LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(idol SOURCES
  cpu/contract.cpp cpu/memory.cpp cpu/target.cpp describe.cpp instance.cpp names.cpp ops/conv/cpu.cpp
  plugin.cpp prepare/bitmap.cpp prepare/cut_out.cpp prepare/recipe.cpp vae.cpp)
target_link_libraries(idol PRIVATE fmt::fmt PkgConfig::hwy)

if(TF_CUDA)
  add_subdirectory(cuda)
  target_compile_definitions(idol PRIVATE IDOL_WITH_CUDA)
endif()
