cmake_minimum_required(VERSION 3.25)
project(stateful LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(stateful SOURCES plugin.cpp CUDA_SOURCES echo.cu)
