include(cmake/Plugin.cmake)

add_library(tf_sdk STATIC
  checkpoint/binder.cpp
  checkpoint/config.cpp
  checkpoint/quantization.cpp
  contract/records.cpp
  engine/engine.cpp
  engine/lane_books.cpp
  engine/language_plugin.cpp
  engine/round_counters.cpp
  families/nemotron_h.cpp
  formats/weights.cpp
  model/footprint.cpp
  ops/activation/cpu.cpp
  ops/attention/cpu.cpp
  ops/combine/cpu.cpp
  ops/embed/cpu.cpp
  ops/gated_norm/cpu.cpp
  ops/linear/cpu.cpp
  ops/mamba_conv/cpu.cpp
  ops/mamba_scan/cpu.cpp
  ops/rms_norm/cpu.cpp
  ops/rope/cpu.cpp
  ops/route/cpu.cpp
  targets/cpu/attention.cpp
  targets/cpu/mamba.cpp
  targets/cpu/mlp.cpp
  targets/cpu/moe.cpp
  targets/cpu/products.cpp
  targets/cpu/target.cpp
  targets/cpu/thread_pool.cpp)
target_link_libraries(tf_sdk PUBLIC tf_abi PRIVATE tf_json fmt::fmt PkgConfig::hwy Threads::Threads)
target_compile_options(tf_sdk PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
set_target_properties(tf_sdk PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(TF_CUDA)
  target_sources(tf_sdk PRIVATE contract/records_registration.cpp)
  add_subdirectory(contract/records_writer)
endif()

# Every folder here or in ops/ that has a CMakeLists.txt. One that holds CUDA sources tests TF_CUDA itself.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt ops/*/CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX "/sdk/bench/CMakeLists.txt$")
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

if(TF_CUDA)
  add_subdirectory(targets/cuda)
  add_subdirectory(bench)
endif()
add_subdirectory(targets/cpu)
