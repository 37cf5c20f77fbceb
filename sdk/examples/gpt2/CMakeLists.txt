cmake_minimum_required(VERSION 3.25)
project(gpt2 LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(gpt2 SOURCES gpt2.cpp layer_norm_case.cpp positions_case.cpp CUDA_SOURCES layer_norm.cu positions.cu)
