cmake_minimum_required(VERSION 3.25)
project(tf-host VERSION 1.1.0 LANGUAGES C CXX)

option(TF_CUDA "Build the CUDA target" OFF)
option(TF_TESTS "Build the tests" ON)
option(TF_WERROR "Make warnings errors" OFF)

include(CMakePackageConfigHelpers)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_library(tf_abi INTERFACE)
target_include_directories(tf_abi INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)

set(TF_INCLUDE_ROOT ${PROJECT_SOURCE_DIR})
set(TF_RECORDS_WRITER ${PROJECT_BINARY_DIR}/tools/tf-write-records)

add_subdirectory(core)
add_subdirectory(host)
add_subdirectory(sdk)
include(cmake/Plugins.cmake)
include(cmake/Install.cmake)

if(TF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
