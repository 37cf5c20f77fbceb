cmake_minimum_required(VERSION 3.25)
project(llama LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(llama SOURCES gelu_gate_case.cpp gelu_mlp.cpp llama.cpp CUDA_SOURCES gelu_gate.cu)
