cmake_minimum_required(VERSION 3.25)
project(tuned LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(tuned SOURCES fuse.cpp kernel.cpp plugin.cpp round.cpp CUDA_SOURCES kernel.cu round.cu)
